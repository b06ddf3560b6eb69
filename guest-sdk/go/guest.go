package wasmill

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"runtime"
	"strings"

	"wasmill/internal/abi"
)

// guest puts the user's typed code behind the host's untyped calls.
type guest struct {
	code  Code
	setup Setup
	call  call
	// Each makes one of `functions`, or fails.
	declarations []func() *function
	functions    []*function
}

var instance guest

func init() {
	if abi.Host != nil {
		abi.Guest = &instance
		slog.SetDefault(slog.New(newLogHandler(abi.Host.Log)))
	}
}

// failure is the value of a panic that stands for a returned error.
type failure struct{ error }

// fail ends the user's handler as if it had returned this error.
func fail(format string, args ...any) {
	panic(failure{fmt.Errorf(format, args...)})
}

// finish is deferred by each call. It turns a panic into the call's error, and hands over metrics.
func (g *guest) finish(err *error) {
	g.setup.catch(recover(), err)
	g.setup.metrics.report()
}

// catch turns what recover has returned into an error, unless that is nil.
func (s *Setup) catch(caught any, err *error) {
	switch caught := caught.(type) {
	case nil:
	case failure:
		*err = caught.error
	default:
		*err = errors.New(describePanic(caught))
		// Its memory may be half changed, and only a trap makes the host go back to a checkpoint.
		if s.memory != nil {
			fmt.Fprintln(os.Stderr, *err)
			os.Exit(2)
		}
	}
}

// describePanic must be called while the panic's frames are on the stack.
func describePanic(value any) string {
	const mostFrames = 32
	var text strings.Builder
	fmt.Fprintf(&text, "the guest panicked: %v", value)
	counters := make([]uintptr, mostFrames)
	frames := runtime.CallersFrames(counters[:runtime.Callers(1, counters)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		root, _, _ := strings.Cut(strings.ReplaceAll(frame.Function, "/", "."), ".")
		// A generic function of the SDK that was inlined has the name of its caller's package.
		isSDK := root == "wasmill" || strings.HasPrefix(frame.File, "wasmill@")
		if root != "runtime" && !isSDK && strings.HasSuffix(frame.File, ".go") {
			fmt.Fprintf(&text, "\n  at %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return text.String()
}

func (g *guest) Open() (err error) {
	defer g.finish(&err)
	if g.code.start == nil && len(g.declarations) > 0 {
		return errOnlyFunctions
	} else if g.code.start == nil {
		return errNoCode
	}
	g.setup.config = abi.Host.Config()
	if err := g.code.start(&g.setup); err != nil {
		return err
	}
	abi.Host.DeclareRole(g.setup.role)
	if g.setup.selects {
		g.call.record.fields = selectFields(g.setup.fields)
	}
	return nil
}

func (g *guest) OnColumns(
	events []abi.Event, keys abi.Column, fields []abi.Column, records []byte, now int64,
) (handled uint32, commands []abi.Commands, err error) {
	defer g.finish(&err)
	g.call.begin(&g.setup, events, keys, fields, records, Timestamp(now))
	if err := g.call.handle(); err != nil {
		return 0, nil, err
	}
	return g.call.cx.index, g.call.end(), nil
}

func (g *guest) Migrate(state, version uint32, value []byte) (migrated []byte, err error) {
	defer g.finish(&err)
	return g.setup.migrations[state][uint16(version)](value)
}
