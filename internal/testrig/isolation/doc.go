// Package isolation proves on a real Windows what Wine cannot: that --as-system reaches LocalSystem's vault
// and not the caller's. It makes services and a scheduled task, so it runs only with -tags isolation,
// from an elevated administrator, on a machine that can be thrown away.
package isolation
