// Package wasmill lets a Go program be an operator of a wasmill pipeline.
//
// An operator is a struct, the state that it declares, a method for a record and one for a timer:
//
//	type Count struct{ count *wasmill.Value[int] }
//
//	func open(s *wasmill.Setup) (Count, error) { return Count{wasmill.NewValue[int](s, "count")}, nil }
//
//	func (c Count) OnRecord(cx *wasmill.Context, _ wasmill.Ignored) error {
//		count := c.count.Update(cx, func(count *int) { *count++ })
//		cx.Emit(map[string]any{"word": cx.Key(), "count": count})
//		return nil
//	}
//
//	func init() { wasmill.Export(wasmill.AsOperator(open)) }
//	func main() {}
//
// Handling a record is a transaction. After an error or a panic its state writes, timers and output
// are undone, and it goes to the operator's errors stream. The methods of state and of [Context]
// return no errors: one that cannot do its work ends the handler as if that had returned the error.
//
// A program may also export plain functions for a manifest's expressions: see [ExportScalar].
//
// Nothing here is safe for use by several goroutines.
package wasmill

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Operator is the code of a node of type "wasm". It may also be a [TimerHandler], a
// [BroadcastHandler] or a [Snapshotter].
//
// In is any type that encoding/json can decode into, or [Raw], [Ignored] or [Side]. The host may
// replace the instance at any time, so what must last belongs in state.
type Operator[In any] interface {
	OnRecord(cx *Context, record In) error
}

// TimerHandler is an operator that sets timers.
type TimerHandler interface {
	OnTimer(cx *Context, timer Timer) error
}

// BroadcastHandler is an operator with a broadcast input, whose records have no key.
type BroadcastHandler interface {
	OnBroadcast(cx *Context, record Raw) error
}

// Code is what a component runs. [AsOperator], [AsBatchOperator], [AsAggregate], [AsWindowFunction] and
// [OneOf] make it.
type Code struct {
	start func(*Setup) error
}

// Export makes the program run code. Call it from init, since main is never run.
func Export(code Code) { instance.code = code }

// AsOperator makes code of an operator. open reads the config and declares state, outputs and
// metrics, the same ones every time.
func AsOperator[In any, O Operator[In]](open func(*Setup) (O, error)) Code {
	return Code{func(s *Setup) error {
		operator, err := open(s)
		if err != nil {
			return err
		}
		s.fields, s.selects = fieldsOf[In]()
		methods := methodsOf[Operator[In]](&operator)
		s.onRecord = handlerOf(methods)
		return s.adopt(methods)
	}}
}

// methodsOf returns the operator with all its methods. If open returns no pointer, some of those may yet
// have pointer receivers.
func methodsOf[Handler, O any](operator *O) Handler {
	if methods, isValue := any(operator).(Handler); isValue {
		return methods
	}
	return any(*operator).(Handler)
}

// adopt finds an operator's optional methods.
func (s *Setup) adopt(operator any) (err error) {
	s.role = roleOperator
	s.timers, _ = operator.(TimerHandler)
	s.broadcasts, _ = operator.(BroadcastHandler)
	s.memory, err = snapshotterOf(operator)
	return err
}

// OneOf puts several pieces of code in one component. The manifest picks one with config.operator.
func OneOf(choices map[string]Code) Code {
	return Code{func(s *Setup) error {
		var config map[string]json.RawMessage
		if err := s.Config(&config); err != nil {
			return err
		}
		var name string
		if json.Unmarshal(config["operator"], &name) != nil || choices[name].start == nil {
			return fmt.Errorf("set `config.operator` to one of %q", slices.Sorted(maps.Keys(choices)))
		}
		delete(config, "operator")
		s.config = appendJSON(nil, config, "the config")
		return choices[name].start(s)
	}}
}

var (
	errNoCode        = errors.New("the program exports no code; call `wasmill.Export` from `init`, since `main` is never run")
	errOnlyFunctions = errors.New("the program exports only functions; name it in `functions`, not in `component`")
	errNoTimers      = errors.New("a timer fired, but the operator has no `OnTimer(*wasmill.Context, wasmill.Timer) error`")
	errNoBroadcast   = errors.New("the manifest gives the operator a `broadcast` input, but it has no `OnBroadcast(*wasmill.Context, wasmill.Raw) error`")
)
