// Package abi is the world `sdk` of operator.wit in the component model's canonical ABI.
//
// All of the SDK's unsafe code is here. The signatures are held to the WIT by every `wasmill build`.
package abi

// Host is nil outside Wasm, so that an operator's package can be vetted and tested natively.
var Host Imports

// Guest gets the host's calls.
var Guest Exports

// Imports are the host's functions. Enums are passed by the index of their case, and the bytes of a
// result belong to the caller.
type Imports interface {
	Config() []byte
	DeclareState(name string, kind uint32) uint32
	SetTTL(state uint32, millis uint64, domain uint32)
	SetVersion(state, version, oldest uint32)
	DeclareOutput(name string) uint32
	SelectFields(names []string)
	DeclareRole(role uint32)

	Log(level uint32, message string)
	DeclareCounter(name string) uint32
	DeclareGauge(name string) uint32
	AddToCounter(counter uint32, amount uint64)
	SetGauge(gauge uint32, value float64)

	// ReadValues appends its result to buffer.
	ReadValues(buffer []byte, state, slot uint32) []byte
	MapGet(state, event uint32, key []byte) (value []byte, found bool)
	MapPage(state, event uint32, start []byte, limit uint32) []byte
	ListPage(state, event uint32, cursor uint64, limit uint32) (page []byte, next uint64, more bool)
	Apply(commands []byte)

	NextPage() [][]byte
	Emit(output uint32, record []byte)
}

// Exports are the guest's functions. Slices among their arguments last only for the call, and those
// among their results must last until the next one.
type Exports interface {
	Open() error
	OnBatch(events, keys, values []byte, now int64) (handled uint32, commands []byte, err error)

	KeepsMemory() bool
	Save() ([]Entry, error)
	Restore(entries []Entry) error
	Migrate(state, version uint32, value []byte) ([]byte, error)

	Create() ([]byte, error)
	Add(accumulator []byte, records [][]byte) ([]byte, error)
	Merge(first, second []byte) ([]byte, error)
	Result(accumulator []byte) ([]byte, error)
	OnWindow(key string, bounded bool, start, end int64) error
}

// Entry is `snapshot.entry`.
type Entry struct {
	Keyed bool
	Key   string
	Value []byte
}
