package salt

import (
	"bytes"
	"fmt"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/keydir"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/text/limit"
)

// sessionKeyBytes is the length of the AES and HMAC keys that a cluster shares in its .aes file.
const sessionKeyBytes = 24 + 32

// checkCluster checks what a master shares with its peers. own is the pair that it has for itself.
func (a *auditor) checkCluster(own, shared pair) {
	if settings := a.daemon.config.Settings; hasSalt3008(a.m) && !settings.Get("cluster_peers").IsTrue() {
		origin := settings.Get("cluster_id").Origin
		a.Findings.Add(finding.SaltConfigInvalid, origin.File,
			fmt.Sprintf("%s sets cluster_id, and cluster_peers is empty, so Salt %s does not start",
				origin, a.ownVersion),
			finding.Manual("list the cluster's other masters in cluster_peers"))
	}
	if !shared.exists() {
		a.Findings.Add(finding.KeyNote, a.daemon.config.KeyStore,
			"there is no cluster.pem in "+a.daemon.config.KeyStore+" yet. The first master of the cluster creates it "+
				"when it starts", nil)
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
	return finding.Manual("restore the cluster's key pair from a backup, because every minion would refuse a new one")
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
	message := fmt.Sprintf("the cluster's copy of this master's key (%s) is not identical to %s, so this master "+
		"fails to start with \"Shared key does not match\"", filed.Path, own.public.Path)
	remove := "remove the cluster's copy, which the master writes again when it starts"
	need := finding.NeedsPerson
	if filed.Key != nil && !filed.Holds(own.public.Key) {
		message += ". The copy is a different key, so either this master was rebuilt, or another master has the same id"
		need, remove = finding.NeedsDecision, "unless another master has this id, "+remove
	}
	a.Findings.Add(finding.SaltClusterPeer, filed.Path, message, need.Remedy(
		finding.Do(remove).By(a.removeCommand(filed.Path)), finding.Do("start salt-master")))
}

func (a *auditor) checkPeerKey(peer string) {
	f := a.peerKey(peer)
	if a.IsUnread(f) || peer == a.daemon.bareID() {
		return
	}
	if why := loadErrorInEveryVersion(f); why != nil {
		a.Findings.Add(finding.SaltClusterPeer, f.Path,
			fmt.Sprintf("Salt cannot load %s, the key of the peer %s: %v", f.Path, peer, why),
			finding.NeedsPerson.Remedy(finding.Do("remove the file").By(a.removeCommand(f.Path)),
				finding.Do("restart salt-master, which writes it again").On(peer)))
	} else if !f.Exists() {
		cause := "Either that peer has not started yet, or its id differs from its name in cluster_peers"
		if misnamed := a.peerKey(peer + "_master"); misnamed.Exists() {
			cause = "That peer sets no id, so it has saved its key as " + misnamed.Path
		}
		a.Findings.AddAs(finding.Warning, finding.SaltClusterPeer, f.Path,
			fmt.Sprintf("the key of the peer %s is missing (%s), so this master does not share its events with "+
				"that peer. %s", peer, f.Path, cause),
			finding.NeedsPerson.Remedy(finding.Do(
				fmt.Sprintf("set the master's id to %+q in its configuration file, and restart salt-master", peer)).
				On(peer)))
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
		a.Findings.Add(finding.SaltClusterSecret, path,
			"the cluster's session key ("+path+") is not valid, so the masters cannot encrypt their jobs",
			finding.NeedsPerson.Remedy(finding.Do("remove the file").By(a.removeCommand(path)),
				finding.Do("restart every master of the cluster. The first one to start creates a new session key")))
	}
}
