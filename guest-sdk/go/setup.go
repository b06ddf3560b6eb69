package wasmill

import "wasmill/internal/abi"

// The cases of `setup.role`.
const (
	roleOperator = iota
	roleAggregate
	roleWindowFunction
)

// Setup gives code its config, and takes its declarations while it is opened. State is declared by
// [NewValue], [NewList], [NewMap] and their like. An output or metric that is declared again is the same one.
type Setup struct {
	config []byte
	role   uint32

	// An operator has one of these two.
	onRecord func(cx *Context, record *record) error
	onBatch  func(batch *Batch) error

	timers     TimerHandler
	broadcasts BroadcastHandler
	memory     Snapshotter
	aggregate  anyAggregate
	function   WindowFunction

	fields  []string
	selects bool
	// For each state, by the version that each migration reads.
	migrations []map[uint16]migration
	caches     []cache
	metrics    metrics
}

// Config decodes the node's config table into target, as json.Unmarshal does. Fields that the table
// lacks keep their values, so set defaults first.
func (s *Setup) Config(target any) error { return unmarshal(s.config, target, "the config") }

// Output is one of an operator's outputs. Its zero value is the main one.
type Output struct{ id uint32 }

// Output declares a side output, which the manifest reads as OPERATOR.name.
func (s *Setup) Output(name string) Output { return Output{abi.Host.DeclareOutput(name)} }
