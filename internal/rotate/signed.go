package rotate

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/nodetrust/nodetrust/internal/salt/saltjob"
	"github.com/nodetrust/nodetrust/keys"
)

// excuseVerifiers clears the failure of each minion that Salt itself takes to a new key: the master signs its key,
// and the minion has the key that verifies that, and no master_finger.
func (l *leader) excuseVerifiers(ctx context.Context, got answers) error {
	signer, fileName := l.SigningKey()
	var ids []string
	for id, failure := range got {
		if failure != nil && signer != nil {
			ids = append(ids, id)
		}
	}
	pins, pinsErr := l.collectTexts(ctx, ids, "config.get", "master_finger")
	dirs, dirsErr := l.collectTexts(ctx, ids, "config.get", "pki_dir")
	if err := errors.Join(pinsErr, dirsErr); err != nil {
		return err
	}
	unpinned := map[string][]string{}
	for id, dir := range dirs {
		if pin, isKnown := pins[id]; isKnown && pin == "" {
			unpinned[dir] = append(unpinned[dir], id)
		}
	}
	for dir, ids := range unpinned {
		verifiers, err := l.collectTexts(ctx, ids, "file.read", "path="+dir+"/"+fileName)
		if err != nil {
			return err
		}
		for id, verifier := range verifiers {
			if key, err := keys.Parse([]byte(verifier), nil); err == nil && key.Same(signer) {
				got[id] = nil
			}
		}
	}
	return nil
}

// collectTexts returns what each minion gives for a job, if that is a text.
func (l *leader) collectTexts(ctx context.Context, ids []string, job ...string) (map[string]string, error) {
	texts := map[string]string{}
	return texts, l.send(ctx, ids, job, func(id string, r saltjob.Return) {
		var value string
		if json.Unmarshal(r, &value) == nil {
			texts[id] = value
		}
	})
}
