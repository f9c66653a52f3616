package text

import (
	"slices"
	"strings"
)

// openers are the words that a message may start with, other than a name. A name keeps its case.
var openers = strings.Fields(`a according after all an another any as at because before both could each either every
	for from if in it its more neither no nobody none nothing of on one only several since so some that the there
	these they this those to two under unless until when which while with without you your`)

// Sentence gives a message, which is written as Go writes an error, its capital letter and its full stop.
// A message that starts with the name subject keeps that start.
func Sentence(message, subject string) string {
	first, _, _ := strings.Cut(message, " ")
	if first != subject && slices.Contains(openers, first) {
		message = Capitalised(message)
	}
	if message == "" || strings.ContainsAny(message[len(message)-1:], ".?!") {
		return message
	}
	return message + "."
}

// Capitalised starts the program's own words with a capital letter.
func Capitalised(words string) string {
	if words == "" || words[0] < 'a' || words[0] > 'z' {
		return words
	}
	return strings.ToUpper(words[:1]) + words[1:]
}
