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
	words [6]uint32
}

func returnArea() unsafe.Pointer { return unsafe.Pointer(&returned) }

// take appends the returned list that starts at this word to buffer, and frees it.
func take(buffer []byte, word int, mark uint32) []byte {
	buffer = append(buffer, span{returned.words[word], returned.words[word+1]}.bytes()...)
	release(mark)
	return buffer
}

// isSome reads an option's discriminant, which is one byte.
func isSome(word uint32) bool { return uint8(word) == 1 }

// A string and a list of bytes are passed alike. The host has copied the bytes when the import returns.
func asString(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

// valid mends text that is not UTF-8, on which the host would trap.
func valid(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

//go:wasmimport wasmill:operator/setup@0.1.0 config
func config(result unsafe.Pointer)

func (imports) Config() []byte {
	mark := arena.top
	config(returnArea())
	return take(nil, 0, mark)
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
	spans := make([]span, len(names))
	for i, name := range names {
		spans[i] = pin([]byte(name))
	}
	list := pin(spans)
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

//go:wasmimport wasmill:operator/batch@0.1.0 read-values
func readValues(state, slot uint32, result unsafe.Pointer)

func (imports) ReadValues(buffer []byte, state, slot uint32) []byte {
	mark := arena.top
	readValues(state, slot, returnArea())
	return take(buffer, 0, mark)
}

//go:wasmimport wasmill:operator/batch@0.1.0 map-get
func mapGet(state, event uint32, key string, result unsafe.Pointer)

func (imports) MapGet(state, event uint32, key []byte) ([]byte, bool) {
	mark := arena.top
	mapGet(state, event, asString(key), returnArea())
	if !isSome(returned.words[0]) {
		return nil, false
	}
	return take(nil, 1, mark), true
}

//go:wasmimport wasmill:operator/batch@0.1.0 map-page
func mapPage(state, event uint32, start string, limit uint32, result unsafe.Pointer)

func (imports) MapPage(state, event uint32, start []byte, limit uint32) []byte {
	mark := arena.top
	mapPage(state, event, asString(start), limit, returnArea())
	return take(nil, 0, mark)
}

//go:wasmimport wasmill:operator/batch@0.1.0 list-page
func listPage(state, event uint32, cursor uint64, limit uint32, result unsafe.Pointer)

func (imports) ListPage(state, event uint32, cursor uint64, limit uint32) ([]byte, uint64, bool) {
	mark := arena.top
	listPage(state, event, cursor, limit, returnArea())
	words := returned.words
	return take(nil, 0, mark), uint64(words[4]) | uint64(words[5])<<32, isSome(words[2])
}

//go:wasmimport wasmill:operator/batch@0.1.0 apply
func apply(commands string)

func (imports) Apply(commands []byte) { apply(asString(commands)) }

//go:wasmimport wasmill:operator/window-records@0.1.0 next-page
func nextPage(result unsafe.Pointer)

func (imports) NextPage() [][]byte {
	defer release(arena.top)
	nextPage(returnArea())
	page := listsOf(span{returned.words[0], returned.words[1]})
	for i, record := range page {
		page[i] = bytes.Clone(record)
	}
	return page
}

//go:wasmimport wasmill:operator/output@0.1.0 emit
func emit(output uint32, record string)

func (imports) Emit(output uint32, record []byte) { emit(output, asString(record)) }
