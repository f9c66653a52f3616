package access

import (
	"regexp"
	"slices"
	"strings"

	"github.com/nodetrust/nodetrust/identity/access/internal/target"
	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/lists"
	"github.com/nodetrust/nodetrust/internal/salt/python"
	"github.com/nodetrust/nodetrust/internal/text/shell"
)

// anySyndic stands for the host of a step on a syndic. A master cannot tell its syndics' keys from its minions'.
const anySyndic = "SYNDIC"

// syndicAdvice fixes a rule that is not enforced behind a syndic. Copying the minions' keys into
// the top master is no remedy, because that turns "deny all" into "allow the unknown".
const syndicAdvice = "run Salt 3006 or later on the syndics and on this master, upgrading the syndics first. " +
	"Alternatively, put the rule on the syndic's own master, and have the user log in there"

const turnCacheOn = "set minion_data_cache: True, and restart the master"

// refreshPillar makes minions fetch their pillar, which is when their master stores their data.
func refreshPillar(dialect shell.Shell, targetWords ...string) shell.Call {
	return dialect.Call(append([]string{"salt"}, targetWords...)...).Args("saltutil.refresh_pillar")
}

// onMaster is the step that runs one of Salt's own commands, which cannot reach a mounted disk.
func (ms *master) onMaster(call shell.Call) finding.Step {
	if name := ms.m.Hostname(); ms.m.IsMounted() && name != "" {
		return finding.Do("refresh the cached minion data").By(call).On(name)
	}
	return finding.Do("refresh the cached minion data on the master").By(call)
}

// refreshMinions names the minions, unless they are too many for a line that someone reads.
func (ms *master) refreshMinions(ids ...string) *finding.Remedy {
	const mostNamed = 20
	if len(ids) > mostNamed {
		return ms.refreshAllMinions()
	}
	targetWords := []string{"-L", strings.Join(ids, ",")}
	// The salt command takes -rf for options, and cuts a list at commas or else at spaces. A regex avoids both.
	if slices.ContainsFunc(ids, func(id string) bool {
		return strings.HasPrefix(id, "-") || strings.Contains(id, ",") || strings.ContainsFunc(id, python.IsSpace)
	}) {
		targetWords = []string{"-E", "^" + strings.Join(lists.Map(ids, regexp.QuoteMeta), `\Z|^`) + `\Z`}
	}
	return finding.NeedsPerson.Remedy(ms.onMaster(refreshPillar(ms.m.Shell(), targetWords...)))
}

func (ms *master) refreshAllMinions() *finding.Remedy {
	return finding.NeedsPerson.Remedy(ms.onMaster(refreshPillar(ms.m.Shell(), "*")))
}

func (ms *master) enableCache() *finding.Remedy {
	return ms.refreshAllMinions().After(finding.Do(turnCacheOn))
}

// correctExpression is the remedy for an expression that Salt gives up on. what is "the rule" or "the target".
func (ms *master) correctExpression(set *target.Set, what string) *finding.Remedy {
	if set.NeedsCache {
		return ms.enableCache()
	}
	return finding.Manual("correct " + what)
}

func enableCacheOnSyndic(id string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(
		finding.Do(turnCacheOn).On(id),
		finding.Do("refresh the cached minion data").By(refreshPillar(shell.POSIX, "*")).On(id),
	)
}

func lintOnSyndic(id string) *finding.Remedy {
	return finding.NeedsPerson.Remedy(finding.Run(shell.POSIX.Call("nodetrust", "access", "lint")).On(id))
}

func matchOnSyndic(t Target) *finding.Remedy {
	targets := shell.POSIX.Call("nodetrust", "access", "targets")
	if t.Type != Glob {
		targets = targets.Flag("type", string(t.Type))
	}
	if t.Delimiter != target.DefaultDelimiter {
		targets = targets.Flag("delimiter", t.Delimiter)
	}
	ask := finding.Do("see which minions the target matches").By(targets.Args(t.Words...))
	return finding.NeedsPerson.Remedy(ask.On(anySyndic))
}

func exportEachSyndic() *finding.Remedy {
	export := shell.POSIX.Call("nodetrust", "access", "export").Flag("out", "FILE")
	return finding.NeedsPerson.Remedy(
		finding.Do("export the syndic's inventory of minions").By(export).On(anySyndic),
		finding.Do("give a copy of each syndic's file to --syndic-export, to see where the job would run"),
	)
}
