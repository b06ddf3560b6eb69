package wasmill

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Timestamp is a number of milliseconds since 1970-01-01T00:00:00Z.
type Timestamp int64

// NoTime is the watermark before the first.
const NoTime Timestamp = math.MinInt64

// Add returns the time d later. It stops at the lowest and the highest time, which watermarks reach.
func (t Timestamp) Add(d time.Duration) Timestamp {
	step := Timestamp(d.Milliseconds())
	if step < 0 {
		return max(t, math.MinInt64-step) + step
	}
	return min(t, math.MaxInt64-step) + step
}

// Time returns t in UTC.
func (t Timestamp) Time() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Domain is the clock that a timer follows.
type Domain uint8

const (
	// EventTime follows the watermark.
	EventTime Domain = iota
	// ProcessingTime follows the host's wall clock.
	ProcessingTime
)

// Timer is a timer of one key. A key has at most one of each value.
type Timer struct {
	Domain Domain
	Time   Timestamp
}

// Duration is a duration in a config, written as in the manifest: "250ms", "10s", "1h30m", "7d".
// It is never negative when read from one, and at most the 292 years that a time.Duration holds.
type Duration struct{ time.Duration }

var units = map[string]time.Duration{
	"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
}

// MarshalText writes whole milliseconds, so that a Duration can be kept in state.
func (d Duration) MarshalText() ([]byte, error) {
	if d.Duration < 0 {
		return nil, fmt.Errorf("%v is negative", d.Duration)
	}
	return fmt.Appendf(nil, "%dms", d.Milliseconds()), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	var total time.Duration
	for rest, more := string(text), true; more; more = rest != "" {
		tail := strings.TrimLeft(rest, "0123456789")
		count, err := strconv.ParseInt(strings.TrimSuffix(rest, tail), 10, 64)
		rest = strings.TrimLeftFunc(tail, func(r rune) bool { return r < '0' || r > '9' })
		unit, isKnown := units[strings.TrimSpace(strings.TrimSuffix(tail, rest))]
		if err != nil || !isKnown || count > int64((math.MaxInt64-total)/unit) {
			return fmt.Errorf("%q is not a duration such as 250ms, 10s, 30m, 1h or 7d", text)
		}
		total += time.Duration(count) * unit
	}
	d.Duration = total
	return nil
}
