package wasmill

import "wasmill/internal/abi"

// metrics holds what a call has measured, until it ends.
type metrics struct {
	counters []*Counter
	gauges   []*Gauge
	// Counts the events that were begun, so that a metric can tell an event's first change to it.
	event uint64
}

// figure is a metric's value, with what it was before the last event that changed it.
type figure[T any] struct {
	id          uint32
	metrics     *metrics
	now, before T
	changedBy   uint64
}

func (f *figure[T]) set(value T) {
	if f.changedBy != f.metrics.event {
		f.changedBy, f.before = f.metrics.event, f.now
	}
	f.now = value
}

func (f *figure[T]) undoEvent() {
	if f.changedBy == f.metrics.event {
		f.now = f.before
	}
}

// Counter is a figure that only grows. What a failed record added does not count.
type Counter struct{ added figure[uint64] }

// Counter declares a figure that only grows.
func (s *Setup) Counter(name string) *Counter {
	counter := &Counter{figure[uint64]{id: abi.Host.DeclareCounter(name), metrics: &s.metrics}}
	s.metrics.counters = append(s.metrics.counters, counter)
	return counter
}

// Add adds to the counter.
func (c *Counter) Add(amount uint64) { c.added.set(c.added.now + amount) }

// Gauge is a figure that is set.
type Gauge struct{ reading figure[reading] }

type reading struct {
	value float64
	isSet bool
}

// Gauge declares a figure that is set.
func (s *Setup) Gauge(name string) *Gauge {
	id := abi.Host.DeclareGauge(name)
	// Two with one id would be reported in the order of their declarations, not in that of their writes.
	for _, known := range s.metrics.gauges {
		if known.reading.id == id {
			return known
		}
	}
	gauge := &Gauge{figure[reading]{id: id, metrics: &s.metrics}}
	s.metrics.gauges = append(s.metrics.gauges, gauge)
	return gauge
}

// Set sets the gauge.
func (g *Gauge) Set(value float64) { g.reading.set(reading{value, true}) }

// undoEvent takes back what the current event has measured.
func (m *metrics) undoEvent() {
	for _, counter := range m.counters {
		counter.added.undoEvent()
	}
	for _, gauge := range m.gauges {
		gauge.reading.undoEvent()
	}
}

// report hands over a call's metrics, which the host drops if the call fails.
func (m *metrics) report() {
	for _, counter := range m.counters {
		if added := &counter.added; added.now > 0 {
			abi.Host.AddToCounter(added.id, added.now)
			added.now = 0
		}
	}
	for _, gauge := range m.gauges {
		if reading := &gauge.reading; reading.now.isSet {
			abi.Host.SetGauge(reading.id, reading.now.value)
			reading.now.isSet = false
		}
	}
}
