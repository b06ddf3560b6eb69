package abi

import (
	"bytes"
	"strings"
	"unsafe"
)

func init() { Host = imports{} }

type imports struct{}

// Where the host puts an import's result. It is not on the stack, which may move during the call.
var returned struct {
	_     [0]uint64
	words [unsafe.Sizeof(page{}) / 4]uint32
}

func returnArea() unsafe.Pointer { return unsafe.Pointer(&returned) }

// isSome reads an option's discriminant, which is one byte.
func isSome(word uint32) bool { return uint8(word) == 1 }

// A string and a list of bytes are passed alike. The host has copied the bytes when the import returns.
func asString(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

// valid mends text that is not UTF-8, on which the host would trap.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

//go:wasmimport wasmill:operator/setup@0.1.0 config
func config(result unsafe.Pointer)

func (imports) Config() []byte {
	defer release(arena.top)
	config(returnArea())
	return bytes.Clone((*span)(returnArea()).bytes())
}

//go:wasmimport wasmill:operator/setup@0.1.0 declare-state
func declareState(name string, kind uint32) uint32

func (imports) DeclareState(name string, kind uint32) uint32 { return declareState(name, kind) }

//go:wasmimport wasmill:operator/setup@0.1.0 set-ttl
func setTTL(state uint32, millis uint64, domain uint32)

func (imports) SetTTL(state uint32, millis uint64, domain uint32) { setTTL(state, millis, domain) }

//go:wasmimport wasmill:operator/setup@0.1.0 set-version
func setVersion(state, version, oldest uint32)

func (imports) SetVersion(state, version, oldest uint32) { setVersion(state, version, oldest) }

//go:wasmimport wasmill:operator/setup@0.1.0 declare-output
func declareOutput(name string) uint32

func (imports) DeclareOutput(name string) uint32 { return declareOutput(name) }

//go:wasmimport wasmill:operator/setup@0.1.0 select-fields
func selectFields(names, count uint32)

func (imports) SelectFields(names []string) {
	list := pinEach(names, pinText)
	selectFields(list.start, list.length)
}

//go:wasmimport wasmill:operator/setup@0.1.0 declare-role
func declareRole(role uint32)

func (imports) DeclareRole(role uint32) { declareRole(role) }

//go:wasmimport wasmill:operator/log@0.1.0 write
func logWrite(level uint32, message string)

func (imports) Log(level uint32, message string) { logWrite(level, valid(message)) }

//go:wasmimport wasmill:operator/metrics@0.1.0 declare-counter
func declareCounter(name string) uint32

func (imports) DeclareCounter(name string) uint32 { return declareCounter(name) }

//go:wasmimport wasmill:operator/metrics@0.1.0 declare-gauge
func declareGauge(name string) uint32

func (imports) DeclareGauge(name string) uint32 { return declareGauge(name) }

//go:wasmimport wasmill:operator/metrics@0.1.0 add
func metricsAdd(counter uint32, amount uint64)

func (imports) AddToCounter(counter uint32, amount uint64) { metricsAdd(counter, amount) }

//go:wasmimport wasmill:operator/metrics@0.1.0 set
func metricsSet(gauge uint32, value float64)

func (imports) SetGauge(gauge uint32, value float64) { metricsSet(gauge, value) }

//go:wasmimport wasmill:operator/column-state@0.1.0 read-values
func readValues(state, slot uint32, result unsafe.Pointer)

func (imports) ReadValues(state, slot uint32) Column {
	defer release(arena.top)
	readValues(state, slot, returnArea())
	return (*column)(returnArea()).lift()
}

//go:wasmimport wasmill:operator/column-state@0.1.0 read-entries
func readEntries(state, event uint32, key string, result unsafe.Pointer)

func (imports) ReadEntries(state, event uint32, key []byte) (keys, values Column) {
	defer release(arena.top)
	readEntries(state, event, asString(key), returnArea())
	pair := (*[2]column)(returnArea())
	return pair[0].lift(), pair[1].lift()
}

//go:wasmimport wasmill:operator/column-state@0.1.0 read-page
func readPage(state, event uint32, start string, limit uint32, result unsafe.Pointer)

func (imports) ReadPage(state, event uint32, start string, limit uint32) Page {
	defer release(arena.top)
	readPage(state, event, start, limit, returnArea())
	return (*page)(returnArea()).lift()
}

//go:wasmimport wasmill:operator/column-state@0.1.0 apply
func apply(list unsafe.Pointer, count uint32)

// The argument of `apply`, which is not on the stack for the same reason as `returned`.
var applied commands

func (imports) Apply(buffer []byte) {
	applied.buffer = pin(buffer)
	apply(unsafe.Pointer(&applied), 1)
	unpin()
}

//go:wasmimport wasmill:operator/window-records@0.1.0 next-page
func nextPage(result unsafe.Pointer)

func (imports) NextPage() [][]byte {
	defer release(arena.top)
	nextPage(returnArea())
	page := listsOf(*(*span)(returnArea()))
	for i, record := range page {
		page[i] = bytes.Clone(record)
	}
	return page
}

//go:wasmimport wasmill:operator/output@0.1.0 emit
func emit(output uint32, record string)

func (imports) Emit(output uint32, record []byte) { emit(output, asString(record)) }
