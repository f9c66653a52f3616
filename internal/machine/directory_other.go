//go:build !darwin

package machine

// libcRecord finds nothing: a system without getent has only its files.
func libcRecord(q query) (record, error) { return nil, unknownAccountError(q) }
