package wasmill

import (
	"iter"

	"wasmill/internal/abi"
)

// WindowFunction is a function over all the records of a window.
type WindowFunction interface {
	// OnWindow is called each time a window fires.
	OnWindow(window *Window) error
}

// AsWindowFunction makes code of a window function. open reads the config and declares side outputs.
func AsWindowFunction[F WindowFunction](open func(*Setup) (F, error)) Code {
	return Code{func(s *Setup) (err error) {
		s.role = roleWindowFunction
		s.function, err = open(s)
		return err
	}}
}

// Window is a window that is firing.
type Window struct {
	// Key is its key.
	Key Key
	// Start and End are its bounds, of which End is exclusive. In a count window both are [NoTime].
	Start, End Timestamp

	page [][]byte
}

// Records yields a window's records in order of arrival, fetched a page at a time. Each is yielded only
// once. In is as in [Operator].
func Records[In any](w *Window) iter.Seq[In] {
	read, next := readerOf[In](), new(record)
	return func(yield func(In) bool) {
		for {
			if len(w.page) == 0 {
				if w.page = abi.Host.NextPage(); len(w.page) == 0 {
					return
				}
			}
			next.bytes, w.page = w.page[0], w.page[1:]
			if !yield(read(next)) {
				return
			}
		}
	}
}

// Emit emits a record as JSON. It carries the window's time.
func (w *Window) Emit(record any) { w.EmitTo(Output{}, record) }

// EmitTo is [Window.Emit] for a side output.
func (w *Window) EmitTo(output Output, record any) {
	w.EmitRaw(output, appendJSON(nil, record, theOutput))
}

// EmitRaw emits bytes as they are.
func (w *Window) EmitRaw(output Output, record []byte) { abi.Host.Emit(output.id, record) }

func (g *guest) OnWindow(key string, bounded bool, start, end int64) (err error) {
	defer g.finish(&err)
	window := &Window{Key: Key(key), Start: NoTime, End: NoTime}
	if bounded {
		window.Start, window.End = Timestamp(start), Timestamp(end)
	}
	return g.setup.function.OnWindow(window)
}
