package plan

// Witness records what a server does to files because act asks it to, so that a reversal can put them back.
// What they hold first goes to the BackupDir of beside. act returns what the operator is told of each path.
func (l *Lock) Witness(paths []string, beside string, act func() map[string]Change) error {
	backups := New(l.m)
	steps := make([]Transition, len(paths))
	for i, path := range paths {
		resolved, err := l.m.ResolveSafely(path)
		if err != nil {
			return err
		}
		steps[i].Target = Target{Kind: File, Path: resolved}
		if steps[i].Before, err = Observe(l.m, steps[i].Target); err != nil {
			return err
		}
		if err := backups.BackUp(path, beside); err != nil {
			return err
		}
	}
	if err := l.carryOut(backups.steps); err != nil {
		return err
	}
	told, seen := act(), New(l.m)
	seen.backups = backups.backups
	for i, s := range steps {
		var err error
		if s.After, err = Observe(l.m, s.Target); err != nil {
			return err
		}
		if change, isTold := told[paths[i]]; isTold && !s.Before.hasContentOf(s.After) {
			s.Changes = []Change{change}
			seen.Add(s)
		}
	}
	if seen.IsEmpty() {
		return nil
	}
	l.Done = append(l.Done, seen.steps...)
	err := l.recorder.Intend(seen.steps, l.dirs)
	for _, s := range seen.steps {
		l.recorder.Did(s)
	}
	return err
}
