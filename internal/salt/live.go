package salt

import (
	"context"
	"slices"

	"github.com/nodetrust/nodetrust/internal/finding"
	"github.com/nodetrust/nodetrust/internal/inquiry"
	"github.com/nodetrust/nodetrust/internal/machine"
	"github.com/nodetrust/nodetrust/internal/machine/parallel"
)

// LiveReport is what the masters' answers show.
type LiveReport struct {
	Findings finding.List
	// Services have the links that the answers prove or break.
	Services []finding.Service
	// settled are the findings of the audit, by id and subject, that the answers have explained or overruled.
	settled []settledFinding
}

type settledFinding struct {
	id      finding.ID
	subject string
}

func (r *LiveReport) settle(id finding.ID, subject string) {
	r.settled = append(r.settled, settledFinding{id, subject})
}

// Settles reports whether a finding that was made from the files alone has given way to this report.
func (r *LiveReport) Settles(f finding.Finding) bool {
	return slices.Contains(r.settled, settledFinding{f.ID, f.Subject})
}

// AskMasters asks every master of this machine's minion, syndic and proxy minions, and the master that runs here,
// all at once. Unless the inquiry allows a sign-in, it changes nothing on them.
func AskMasters(ctx context.Context, m *machine.Machine, q inquiry.Inquiry) (*LiveReport, error) {
	report := &LiveReport{}
	clients, servers := findClients(m, q, &report.Findings), findServers(m)
	if len(clients)+len(servers)+len(report.Findings) == 0 {
		return report, finding.ErrNotApplicable
	}
	judges := make([]judge, len(clients))
	var asking parallel.Group
	for i, c := range clients {
		judges[i] = report.judgeOf(m, c, q)
		asking.Go(func() {
			judges[i].answers = c.askAll(ctx, q)
			judges[i].askFormerAddress(ctx)
		})
	}
	for _, s := range servers {
		asking.Go(func() { s.askItself(ctx, q) })
	}
	asking.Wait()
	for _, j := range judges {
		j.judgeAll()
	}
	for _, s := range servers {
		s.judge(report, q)
	}
	return report, nil
}
