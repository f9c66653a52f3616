package commands

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/text"
)

// mostOfOneKind bounds the findings of one id, and the changes of one action, in text. JSON has them all.
const mostOfOneKind = 10

// findings prints a sorted list, less the symptoms of the causes in it.
// A remedy that several findings in a row share is printed once, after the last of them.
func (p *printer) findings(list finding.List) {
	list = list.Causes()
	for len(list) > 0 {
		n := sameKind(list)
		shown, hidden := list[:min(n, mostOfOneKind)], list[min(n, mostOfOneKind):n]
		list = list[n:]
		for i, f := range shown[:len(shown)-1] {
			p.fault(f)
			p.remedyUnlessShared(f.Remedy, shown[i+1:])
		}
		last := shown[len(shown)-1]
		p.fault(last)
		switch {
		case len(hidden) == 0:
			p.remedyUnlessShared(last.Remedy, list)
		case last.Remedy.Equal(hidden[len(hidden)-1].Remedy):
			p.countHidden(hidden)
			p.remedyUnlessShared(last.Remedy, list)
		default:
			p.remedy(last.Remedy)
			p.countHidden(hidden)
		}
	}
}

func (p *printer) remedyUnlessShared(remedy *finding.Remedy, next finding.List) {
	if len(next) == 0 || !remedy.Equal(next[0].Remedy) {
		p.remedy(remedy)
	}
}

func (p *printer) countHidden(hidden finding.List) {
	p.prose("", fmt.Sprintf("... and %d more of %s. Add --json to see them all.", len(hidden), hidden[0].ID))
}

// sameKind counts the findings at the start of a list that share an id and a severity.
func sameKind(list finding.List) int {
	n := 1
	for n < len(list) && list[n].ID == list[0].ID && list[n].Severity == list[0].Severity {
		n++
	}
	return n
}

func (p *printer) finding(f finding.Finding) {
	p.fault(f)
	p.remedy(f.Remedy)
}

// fault prints what is wrong. The subject leads, unless the message names it anyway.
func (p *printer) fault(f finding.Finding) {
	message := shortenFingerprints(text.Sentence(f.Message, f.Subject))
	if !names(message, f.Subject) {
		message = f.Subject + ": " + message
	}
	wrapped := p.wrap("", fmt.Sprintf("%s %s: %s", f.Severity, f.ID, message), "    ")
	p.WriteString(p.paint(f.Severity, string(f.Severity)) + strings.TrimPrefix(wrapped, string(f.Severity)))
}

var (
	punctuation = strings.NewReplacer(
		"(", " ", ")", " ", "File[", " ", "]", " ", `"`, " ", "`", " ",
		", ", " ", ". ", " ", ": ", " ", "; ", " ", "'s ", " ")
	lineNumber = regexp.MustCompile(`:\d+ `)
)

// names reports whether a message holds the subject as words of their own, or a line of the file that the subject is.
func names(message, subject string) bool {
	bare, wanted := punctuation.Replace(" "+message+" "), punctuation.Replace(" "+subject+" ")
	return subject == "" || strings.Contains(bare, wanted) ||
		strings.Contains(lineNumber.ReplaceAllString(bare, " "), wanted)
}

var fingerprintPattern = regexp.MustCompile(`(?i)\b[0-9a-f]{2}(:[0-9a-f]{2}){15,}\b`)

// shortenFingerprints cuts those of a message that has several, since they are there to be told apart.
// One that stands alone is there to be compared or copied, and stays whole.
func shortenFingerprints(message string) string {
	const kept = len("27:1a:a7:39:b4:9e:08:1e:")
	whole, starts := map[string]bool{}, map[string]bool{}
	for _, fingerprint := range fingerprintPattern.FindAllString(message, -1) {
		whole[fingerprint], starts[strings.ToLower(fingerprint[:kept])] = true, true
	}
	if len(whole) < 2 || len(starts) < len(whole) {
		return message
	}
	cut := fingerprintPattern.ReplaceAllStringFunc(message, func(all string) string { return all[:kept] + "..." })
	return strings.ReplaceAll(cut, ":....", ":...")
}

// breakBetweenFingerprints starts a line for each whole fingerprint, where there are several.
func breakBetweenFingerprints(sentences string) string {
	if len(fingerprintPattern.FindAllString(sentences, 2)) < 2 {
		return sentences
	}
	words := strings.Split(sentences, " ")
	for i := 1; i < len(words); i++ {
		if fingerprintPattern.MatchString(words[i]) {
			words[i] = "\n" + words[i]
		}
	}
	return strings.ReplaceAll(strings.Join(words, " "), " \n", "\n")
}

var colours = map[finding.Severity]string{finding.Error: "1;31", finding.Warning: "1;33", finding.Info: "36"}

func (p *printer) paint(severity finding.Severity, s string) string {
	if !p.colour {
		return s
	}
	return "\x1b[" + colours[severity] + "m" + s + "\x1b[0m"
}
