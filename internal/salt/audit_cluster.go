package salt

import (
	"bytes"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/limit"
	"github.com/nodetrust/nodetrust/internal/machine"
)

// sessionKeyBytes is the length of the AES and HMAC keys that a cluster shares in its .aes file.
const sessionKeyBytes = 24 + 32

// checkCluster checks what a master shares with its peers. own is the pair that it has for itself.
func (a *auditor) checkCluster(own, shared pair) {
	if settings := a.daemon.config.Settings; a.isSalt3008() && !settings.Get("cluster_peers").IsTrue() {
		origin := settings.Get("cluster_id").Origin
		a.Findings.Error(finding.SaltConfigInvalid, origin.File,
			fmt.Sprintf("%s sets cluster_id, and cluster_peers is empty, so Salt %s does not start",
				origin, a.ownVersion),
			finding.Manual("list the cluster's other masters in cluster_peers"))
	}
	if !shared.exists() {
		a.Findings.Note(finding.KeyNote, a.daemon.config.KeyStore, a.daemon.config.KeyStore+
			" holds no cluster.pem yet; the first master of the cluster makes one when it starts")
		return
	}
	a.list("cluster.pub", keydir.Local, shared.public)
	a.checkPair(shared, clusterUse, a.clusterPairRemedy(shared))
	a.checkOwnPeerKey(own)
	for _, peer := range a.daemon.config.Settings.Get("cluster_peers").Members() {
		a.checkPeerKey(peer.String())
	}
	a.checkSessionKey()
}

func (a *auditor) clusterPairRemedy(p pair) *finding.Remedy {
	if p.private.IsPrivate() {
		return a.publicHalfRemedy(p)
	}
	return finding.Manual("restore the pair from a backup: with a new one, every minion refuses this cluster")
}

func (a *auditor) peerKey(name string) keydir.File {
	return keydir.Read(a.m, a.m.Join(a.daemon.config.KeyStore, "peers", name+".pub"))
}

// checkOwnPeerKey holds this master's key against the copy that it has given its peers, byte for byte as Salt does.
func (a *auditor) checkOwnPeerKey(own pair) {
	filed := a.peerKey(a.daemon.bareID())
	if !filed.Exists() { // Older releases keep the _master in its name.
		filed = a.peerKey(a.daemon.config.ID)
	}
	if a.IsUnread(filed) || !filed.Exists() || own.public.Key == nil || bytes.Equal(filed.Data, own.public.Data) {
		return
	}
	message := fmt.Sprintf("%s is not the same text as %s, so this master stops at its start with "+
		"\"Shared key does not match\"", filed.Path, own.public.Path)
	remove := "remove that copy, which the master writes again when it starts"
	need := finding.NeedsPerson
	if filed.Key != nil && !filed.Holds(own.public.Key) {
		message += ". It is another key: this master was rebuilt, or another master has the same id"
		need, remove = finding.NeedsDecision, "unless another master has this id, "+remove
	}
	a.Findings.Error(finding.SaltClusterPeer, filed.Path, message, need.Remedy(
		finding.Do(remove).By(a.removeCommand(filed.Path)), finding.Do("then start salt-master")))
}

func (a *auditor) checkPeerKey(peer string) {
	f := a.peerKey(peer)
	if a.IsUnread(f) || peer == a.daemon.bareID() {
		return
	}
	if why := loadErrorInEveryVersion(f); why != nil {
		a.Findings.Error(finding.SaltClusterPeer, f.Path,
			fmt.Sprintf("Salt cannot load %s, the key of the peer %s: %v", f.Path, peer, why),
			finding.NeedsPerson.Remedy(finding.Do("remove the file").By(a.removeCommand(f.Path)),
				finding.Do("then restart salt-master, which writes it again").On(peer)))
	} else if !f.Exists() {
		cause := "That peer has not started yet, or its id is not the name that cluster_peers gives"
		if misnamed := a.peerKey(peer + "_master"); misnamed.Exists() {
			cause = "That peer sets no id, so it has filed its key as " + misnamed.Path
		}
		a.Findings.Warn(finding.SaltClusterPeer, f.Path,
			fmt.Sprintf("%s is missing, so this master does not share its events with its peer %s. %s",
				f.Path, peer, cause),
			finding.NeedsPerson.Remedy(finding.Do(
				fmt.Sprintf("set the master's id to %+q in its settings, and restart salt-master", peer)).On(peer)))
	}
}

// checkSessionKey passes a missing or empty file, in whose place a master writes a new key.
func (a *auditor) checkSessionKey() {
	path := a.m.Join(a.daemon.config.KeyStore, ".aes")
	data, err := a.m.ReadFile(path, limit.Key)
	if err != nil && !machine.IsAbsent(err) {
		a.Findings.CouldNotCheck(path, err)
	}
	if key, _ := decodeBase64(string(data)); len(data) > 0 && len(key) != sessionKeyBytes {
		a.Findings.Error(finding.SaltClusterSecret, path,
			path+" is not a session key as Salt writes it, so the masters cannot encrypt their jobs",
			finding.NeedsPerson.Remedy(finding.Do("remove the file").By(a.removeCommand(path)),
				finding.Do("then restart every master of the cluster; the first makes a new key")))
	}
}
