// Package abi is the world `sdk` of operator.wit in the component model's canonical ABI.
//
// The signatures are held to the WIT by every `wasmill build`.
package abi

// Host is nil outside Wasm, so that an operator's package can be vetted and tested natively.
var Host Imports

// Guest gets the host's calls.
var Guest Exports

// Imports are the host's functions. Enums are passed by the index of their case, and a result belongs
// to the caller, but for the slices of a [Column] or a [Page], which last until the next import.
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

	ReadValues(state, slot uint32) Column
	ReadEntries(state, event uint32, key []byte) (keys, values Column)
	ReadPage(state, event uint32, start string, limit uint32) Page
	Apply(buffer []byte)

	NextPage() [][]byte
	Emit(output uint32, record []byte)
}

// Exports are the guest's functions. Slices among their arguments last only for the call, and those
// among their results must last until the next one.
type Exports interface {
	Open() error
	// OnColumns may return an [EventError].
	OnColumns(events []Event, keys Column, fields []Column, records []byte, now int64) (uint32, []Commands, error)

	KeepsMemory() bool
	Save() ([]Entry, error)
	Restore(entries []Entry) error
	Migrate(state, version uint32, value []byte) ([]byte, error)

	Create() ([]byte, error)
	Add(accumulator []byte, records [][]byte) ([]byte, error)
	Merge(first, second []byte) ([]byte, error)
	Result(accumulator []byte) ([]byte, error)
	OnWindow(key string, bounded bool, start, end int64) error

	Signatures() ([]Signature, error)
	Call(function, rows uint32, arguments []Column) (Returned, error)
	MergeAll(function uint32, accumulators string, finish bool) ([]byte, error)
}

// Entry is `snapshot.entry`.
type Entry struct {
	Keyed bool
	Key   string
	Value []byte
}

// The cases of `columns.column-kind`, but for `binary`, which the SDK does not ask for.
const (
	IntegerColumn = iota
	FloatColumn
	TextColumn
	JSONColumn
)

// Column is `columns.column`.
type Column struct {
	Kind uint8
	Gaps []byte
	// Integers, or the bits of floats.
	Data []int64
	Text string
	Ends []uint32
}

// Commands is `columns.commands`.
type Commands struct {
	Buffer  []byte
	Heads   []Head
	Columns []Column
	Names   []string
}

// Head is the start of a command.
type Head struct {
	Code, Target uint16
	Event        uint32
}

// Group is the rows of a [Page] that belong to one key slot.
type Group struct{ Slot, Rows uint32 }

// Page is `column-state.page`. Next is empty on the last page.
type Page struct {
	Groups       []Group
	Keys, Values Column
	Next         string
}

// Event is a record or timer, as `batch-handler` lays it out.
type Event struct {
	Time, Watermark int64
	Slot            uint32
	// Where its record is. If the fields are in columns, Start is its row.
	Start, Length uint32
	Kind, Input   uint16
}

// EventError is a `column-handler.failure` that names its event.
type EventError struct {
	Event uint32
	Cause error
}

func (e EventError) Error() string { return e.Cause.Error() }

// Signature is `functions.signature`.
type Signature struct {
	Name                string
	Kind                uint8
	Parameters, Results []Field
}

// Field is `functions.field`.
type Field struct {
	Name       string
	ValueType  uint8
	IsNullable bool
}

// Returned is `functions.returned`.
type Returned struct {
	Counts   []uint32
	Columns  []Column
	Failures []Failure
}

// Failure is a row on which a function failed.
type Failure struct {
	Row     uint32
	Message string
}
