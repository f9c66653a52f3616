package keys

import (
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/text"
)

// Defect is one way in which a file's text departs from what Salt writes.
type Defect string

// The defects.
const (
	BOM            Defect = "bom"
	UTF16          Defect = "utf-16"
	CRLF           Defect = "crlf"
	BareCR         Defect = "cr"
	MixedLineEnds  Defect = "mixed-line-ends"
	BlankLines     Defect = "blank-lines"
	Indented       Defect = "indented"
	TrailingSpaces Defect = "trailing-spaces"
	TextAround     Defect = "text-around"
	Wrap           Defect = "wrap"
	OneLine        Defect = "one-line"
	EscapedNewline Defect = "escaped-newlines"
	PKCS1          Defect = "pkcs1"
	WrongLabel     Defect = "wrong-label"
	DER            Defect = "der"
	OpenSSH        Defect = "openssh"
)

// Describe names the defect so that it can follow "has" or "with".
func (d Defect) Describe() string {
	return map[Defect]string{
		BOM: "a UTF-8 BOM", UTF16: "UTF-16 encoding", CRLF: "CRLF line ends", BareCR: "bare CR line ends",
		MixedLineEnds: "mixed line ends", BlankLines: "blank lines", Indented: "indented lines",
		TrailingSpaces: "trailing spaces", TextAround: "text before BEGIN or after END",
		Wrap: "a wrap width other than 64 columns", OneLine: "spaces or nothing in place of line ends",
		EscapedNewline: `\n written out in place of line ends`, PKCS1: "the PEM type RSA PUBLIC KEY (PKCS#1)",
		WrongLabel: "a PEM type that does not fit its content", DER: "binary DER form in place of PEM",
		OpenSSH: "OpenSSH form in place of PEM",
	}[d]
}

// DescribeDefects lists the defects in a phrase: "a UTF-8 BOM and CRLF line ends".
func (k *Key) DescribeDefects() string { return text.Join(lists.Map(k.Defects, Defect.Describe)) }

func encodingDefects(data []byte) []Defect {
	return map[text.Encoding][]Defect{
		text.UTF16LE: {UTF16}, text.UTF16BE: {UTF16}, text.UTF8BOM: {BOM},
	}[text.EncodingOf(data)]
}

func defectsOf(data []byte, b block) []Defect {
	if b.label == sshPrivateLabel {
		return append(encodingDefects(data), OpenSSH)
	}
	if b.isEncodedAs(data) {
		return nil
	}
	defects := encodingDefects(data)
	note := func(d Defect, present bool) {
		if present {
			defects = append(defects, d)
		}
	}
	// What follows in a bundle is no fault of its first block.
	b.after, _, _ = strings.Cut(b.after, beginMark)
	whole := b.before + "<" + b.body + ">" + b.after
	crlf := strings.Count(whole, "\r\n")
	cr, lf := strings.Count(whole, "\r")-crlf, strings.Count(whole, "\n")-crlf
	note(CRLF, crlf > 0)
	note(BareCR, cr > 0)
	note(MixedLineEnds, crlf+cr+lf > max(crlf, cr, lf))

	escaped := strings.Contains(b.body, `\n`)
	note(EscapedNewline, escaped)
	outside := strings.NewReplacer(`\n`, "", `\r`, "").Replace(b.before + b.after)
	note(TextAround, strings.TrimSpace(outside) != "")

	lines := text.Lines([]byte(strings.Replace(whole, "\n\n", "\n", b.headerBreaks())))
	has := func(test func(string) bool) bool { return slices.ContainsFunc(lines, test) }
	isBlank := func(line string) bool { return strings.TrimSpace(line) == "" }
	note(BlankLines, has(isBlank) && (b.cipher == "" || crlf+cr == 0))
	note(Indented, has(func(line string) bool { return !isBlank(line) && strings.TrimLeft(line, " \t\u00a0") != line }))
	note(TrailingSpaces, has(func(line string) bool {
		return !isBlank(line) && strings.TrimRight(line, " \t\u00a0") != line
	}))

	oneLine := !escaped && !strings.ContainsAny(b.body, "\r\n")
	note(OneLine, oneLine)
	note(Wrap, !oneLine && !isWrapped(b))
	return defects
}

// headerBreaks is the number of blank lines that the block needs: one after an old cipher's headers.
func (b block) headerBreaks() int {
	if b.cipher != "" {
		return 1
	}
	return 0
}

func isWrapped(b block) bool {
	payload := text.ToLF(b.payload())
	lines := strings.Fields(payload)
	for i, line := range lines {
		if len(line) > columns || len(line) < columns && i < len(lines)-1 {
			return false
		}
	}
	// Each of those, and the END mark, must start a line.
	return strings.Count(payload, "\n")+b.headerBreaks() > len(lines)
}
