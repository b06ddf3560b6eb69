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

// Add returns the time d later.
func (t Timestamp) Add(d time.Duration) Timestamp { return t + Timestamp(d.Milliseconds()) }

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

// Duration is a duration in a config, written as in the manifest: "250ms", "10s", "30m", "1h", "7d".
type Duration struct{ time.Duration }

var units = map[string]time.Duration{
	"ms": time.Millisecond, "s": time.Second, "m": time.Minute, "h": time.Hour, "d": 24 * time.Hour,
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	name := strings.TrimLeft(string(text), "0123456789")
	count, err := strconv.ParseInt(string(text[:len(text)-len(name)]), 10, 64)
	unit, isKnown := units[name]
	if err != nil || !isKnown || count > math.MaxInt64/int64(unit) {
		return fmt.Errorf("%q is not a duration such as 250ms, 10s, 30m, 1h or 7d", text)
	}
	d.Duration = time.Duration(count) * unit
	return nil
}
