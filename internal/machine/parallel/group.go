package parallel

import (
	"fmt"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Group is a sync.WaitGroup whose goroutines cannot end the process. If one panics, Wait panics in its place,
// so the command can still report what it has changed. Start every goroutine through one.
type Group struct {
	running  sync.WaitGroup
	panicked atomic.Pointer[Panic]
}

// Panic is a panic that was carried out of its goroutine.
type Panic struct {
	Cause string
	Stack []byte
}

// PanicOf describes what recover has returned. Call it in the deferred function, while the stack is still there.
func PanicOf(recovered any) *Panic {
	if carried, ok := recovered.(*Panic); ok {
		return carried
	}
	return &Panic{Cause: fmt.Sprint(recovered), Stack: debug.Stack()}
}

func (p *Panic) Error() string { return "a bug in nodetrust stopped it: " + p.Cause }

// Go calls work in a new goroutine.
func (g *Group) Go(work func()) {
	g.running.Go(func() {
		defer func() {
			if recovered := recover(); recovered != nil {
				g.panicked.CompareAndSwap(nil, PanicOf(recovered))
			}
		}()
		work()
	})
}

// Wait returns when all goroutines have ended, and panics if one of them did.
func (g *Group) Wait() {
	g.running.Wait()
	if first := g.panicked.Load(); first != nil {
		panic(first)
	}
}
