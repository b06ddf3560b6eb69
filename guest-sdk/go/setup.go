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

	onRecord   func(cx *Context, record []byte, right bool) error
	timers     TimerHandler
	broadcasts BroadcastHandler
	memory     Snapshotter
	aggregate  anyAggregate
	function   WindowFunction

	fields  []string
	selects bool
	// For each state, by the version that each migration reads.
	migrations []map[uint16]migration
	caches     []*cache
	counters   []*Counter
	gauges     []*Gauge
}

// Config decodes the node's config table into target, as json.Unmarshal does. Fields that the table
// lacks keep their values, so set defaults first.
func (s *Setup) Config(target any) error { return unmarshal(s.config, target, "the config") }

// Output is one of an operator's outputs. Its zero value is the main one.
type Output struct{ id uint32 }

// Output declares a side output, which the manifest reads as OPERATOR.name.
func (s *Setup) Output(name string) Output { return Output{abi.Host.DeclareOutput(name)} }

// Counter is a figure that only grows. What a failed record added does not count.
type Counter struct {
	id    uint32
	added uint64
}

// Counter declares a figure that only grows.
func (s *Setup) Counter(name string) *Counter {
	counter := &Counter{id: abi.Host.DeclareCounter(name)}
	s.counters = append(s.counters, counter)
	return counter
}

// Add adds to the counter.
func (c *Counter) Add(amount uint64) { c.added += amount }

// Gauge is a figure that is set.
type Gauge struct {
	id    uint32
	value float64
	isSet bool
}

// Gauge declares a figure that is set.
func (s *Setup) Gauge(name string) *Gauge {
	id := abi.Host.DeclareGauge(name)
	// Two with one id would be reported in the order of their declarations, not in that of their writes.
	for _, known := range s.gauges {
		if known.id == id {
			return known
		}
	}
	gauge := &Gauge{id: id}
	s.gauges = append(s.gauges, gauge)
	return gauge
}

// Set sets the gauge.
func (g *Gauge) Set(value float64) { g.value, g.isSet = value, true }

// reportMetrics hands over a call's metrics, which the host drops if the call fails.
func (s *Setup) reportMetrics() {
	for _, counter := range s.counters {
		if counter.added > 0 {
			abi.Host.AddToCounter(counter.id, counter.added)
			counter.added = 0
		}
	}
	for _, gauge := range s.gauges {
		if gauge.isSet {
			abi.Host.SetGauge(gauge.id, gauge.value)
			gauge.isSet = false
		}
	}
}
