package wasmill

import (
	"fmt"
	"time"

	"wasmill/internal/abi"
)

// The cases of `setup.state-kind`. Those before stateSplitList are keyed.
const (
	stateValue = iota
	stateList
	stateMap
	stateReducing
	stateAggregating
	stateSplitList
	stateUnionList
	stateBroadcast
)

type migration func(old []byte) ([]byte, error)

type declaration struct {
	state
	version    uint16
	migrations map[uint16]migration
}

// StateOption gives a state an expiry or a version.
type StateOption func(*declaration)

// EventTimeTTL makes each value, element or entry of a keyed state expire when the watermark is ttl
// past the record that last wrote it.
func EventTimeTTL(ttl time.Duration) StateOption { return expiry(ttl, EventTime) }

// ProcessingTimeTTL makes each value, element or entry of a keyed state expire ttl after it was last
// written, by the wall clock.
func ProcessingTimeTTL(ttl time.Duration) StateOption { return expiry(ttl, ProcessingTime) }

func expiry(ttl time.Duration, domain Domain) StateOption {
	return func(d *declaration) { abi.Host.SetTTL(d.id, uint64(max(ttl.Milliseconds(), 0)), uint32(domain)) }
}

// Version sets the version in which values are written, which is 0 otherwise. A checkpoint that holds
// an earlier version is refused unless it can be migrated.
func Version(version uint16) StateOption { return func(d *declaration) { d.version = version } }

// MigrateFrom says how a value, list element or map value of an earlier version becomes one of the
// current version. migrate is called when such a value is read.
func MigrateFrom[Old, New any](version uint16, migrate func(Old) (New, error)) StateOption {
	return func(d *declaration) {
		d.migrations[version] = func(old []byte) ([]byte, error) {
			value, err := migrate(codecFor[Old](fmt.Sprintf("version %d of %s", version, d.label)).decode(jsonItem(old)))
			if err != nil {
				return nil, err
			}
			return appendJSON(nil, value, d.label), nil
		}
	}
}

// state is what the handles of all kinds of state share.
type state struct {
	id, kind uint32
	// How messages refer to it.
	label string
}

// declare declares a state whose values, elements or map values are of type T.
func declare[T any](s *Setup, name string, kind uint32, options []StateOption) state {
	d := declaration{
		state:      state{abi.Host.DeclareState(name, kind), kind, "the state `" + name + "`"},
		migrations: map[uint16]migration{},
	}
	checkStorable[T](d.label)
	for _, option := range options {
		option(&d)
	}
	oldest := d.version
	for oldest > 0 && d.migrations[oldest-1] != nil {
		oldest--
	}
	if int(d.version-oldest) != len(d.migrations) {
		fail("%s is at version %d, so it must migrate from an unbroken run of the versions before it",
			d.label, d.version)
	}
	abi.Host.SetVersion(d.id, uint32(d.version), uint32(oldest))
	s.migrations = append(s.migrations, d.migrations)
	return d.state
}
