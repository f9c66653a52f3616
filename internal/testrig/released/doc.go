// Package released tests that what the last release promised still holds: its commands, flags,
// exit codes, JSON keys, finding ids, Go examples and stored formats.
// fixtures/released/README.md says how the promises are recorded.
package released
