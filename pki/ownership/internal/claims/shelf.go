package claims

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/pki/ownership/internal/command"
)

// shelf holds the claims that start at one place. Thousands of finds may start at one directory, each for a few
// of its files, so a claim is filed under a piece of text that the paths of its files contain. A nil shelf is empty.
type shelf struct {
	// general holds the claims that give no such clue.
	general []*claim
	byPiece map[piece][]*claim
	// shapes holds each start and length that the pieces have.
	shapes []pieceShape
	// hasTree says that a claim reaches below its root.
	hasTree bool
}

// piece is text in lower case, in a path that is written from start. An empty start means the path as it is.
type piece struct{ start, text string }

type pieceShape struct {
	start  string
	length int
}

func (s *shelf) add(c *claim) {
	s.hasTree = s.hasTree || c.depth > 0
	start, clues := c.clues()
	if len(clues) == 0 {
		s.general = append(s.general, c)
		return
	}
	if s.byPiece == nil {
		s.byPiece = map[piece][]*claim{}
	}
	sharers := func(clue command.Clue) (n int) {
		for _, text := range clue {
			n += len(s.byPiece[piece{start, text}])
		}
		return n
	}
	for _, text := range slices.MinFunc(clues, func(a, b command.Clue) int { return sharers(a) - sharers(b) }) {
		s.byPiece[piece{start, text}] = append(s.byPiece[piece{start, text}], c)
		if shape := (pieceShape{start, len(text)}); !slices.Contains(s.shapes, shape) {
			s.shapes = append(s.shapes, shape)
		}
	}
}

func (c *claim) clues() (start string, clues []command.Clue) {
	if c.filter != nil {
		start, clues = c.filter.Start(), c.filter.Clues()
	}
	if c.isGlob && start == "" {
		clues = append(clues, command.CluesOfPattern(c.root)...)
	}
	return start, clues
}

// candidates returns the claims that may apply to the file at path, to which names lead from the shelf's place.
// The result must not be changed.
func (s *shelf) candidates(path string, names []string) []*claim {
	if s == nil {
		return nil
	}
	found, isFound := slices.Clip(s.general), map[*claim]bool{}
	for _, shape := range s.shapes {
		written := path
		if shape.start != "" {
			written = strings.TrimSuffix(shape.start, "/") + "/" + strings.Join(names, "/")
		}
		for rest := strings.ToLower(written); len(rest) >= shape.length; rest = rest[1:] {
			for _, c := range s.byPiece[piece{shape.start, rest[:shape.length]}] {
				if !isFound[c] {
					isFound[c], found = true, append(found, c)
				}
			}
		}
	}
	return found
}
