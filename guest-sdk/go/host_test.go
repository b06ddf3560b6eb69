package wasmill

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"wasmill/internal/abi"
)

// fakeHost drives a guest as operator.wit says, and reads ahead as far as it may. Slot i has the key i.
type fakeHost struct {
	abi.Imports
	guest  guest
	states uint32
	// Each cell's JSON, by the bytes of its map key or of its place in a list.
	cells   map[owner]map[string]string
	isList  map[uint32]bool
	counted uint64
	reads   int

	input  uint16
	events []abi.Event
	fields []abi.Column
	// The last call's output and failures, each after its event's number.
	lines []string
}

type owner struct{ state, slot uint32 }

func startHost(t *testing.T, code Code) *fakeHost {
	t.Helper()
	h := &fakeHost{guest: guest{code: code}, cells: map[owner]map[string]string{}, isList: map[uint32]bool{}}
	abi.Host = h
	t.Cleanup(func() { abi.Host = nil })
	if err := h.guest.Open(); err != nil {
		t.Fatal(err)
	}
	return h
}

func (*fakeHost) Config() []byte                       { return []byte("{}") }
func (*fakeHost) DeclareRole(uint32)                   {}
func (*fakeHost) SelectFields([]string)                {}
func (*fakeHost) SetVersion(_, _, _ uint32)            {}
func (*fakeHost) DeclareCounter(string) uint32         { return 0 }
func (h *fakeHost) AddToCounter(_ uint32, more uint64) { h.counted += more }

func (h *fakeHost) DeclareState(_ string, kind uint32) uint32 {
	h.isList[h.states] = kind == stateList
	h.states++
	return h.states - 1
}

// columnOf takes JSON texts, of which an empty one is missing.
func columnOf(texts ...string) abi.Column {
	var builder columnBuilder
	var gaps []byte
	for _, text := range texts {
		gaps = append(gaps, 0)
		if number, err := strconv.ParseInt(text, 10, 64); err == nil {
			builder.add(item{kind: itemInteger, number: number})
		} else if plain, rest, ok := cutText(text); ok && rest == "" {
			builder.add(item{kind: itemText, text: plain})
		} else if text != "" {
			builder.add(item{kind: itemJSON, text: text})
		} else {
			builder.addFiller()
			gaps[len(gaps)-1] = gapMissing
		}
	}
	column := builder.column()
	column.Gaps = gaps
	return column
}

func textsOf(column abi.Column) (texts []string) {
	for row := range rowsOf(&column) {
		texts = append(texts, string(itemAt(&column, row).appendJSON(nil)))
	}
	return texts
}

func keyOfBytes(bytes string) mapKey {
	if bytes[0] == 'i' {
		return mapKey{kind: itemInteger, number: int64(binary.BigEndian.Uint64([]byte(bytes[1:])) ^ signBit)}
	}
	return mapKey{kind: map[byte]itemKind{'j': itemJSON, 's': itemText}[bytes[0]], text: bytes[1:]}
}

// call passes a record for each slot in the list.
func (h *fakeHost) call(slots []uint32, fields ...abi.Column) error {
	h.events, h.fields, h.lines = nil, fields, nil
	for row, slot := range slots {
		h.events = append(h.events, abi.Event{Time: int64(row), Slot: slot, Start: uint32(row), Input: h.input})
	}
	var keys columnBuilder
	for slot := range h.slotCount() {
		keys.add(jsonItem(fmt.Append(nil, slot)))
	}
	_, all, err := h.guest.OnColumns(h.events, keys.column(), fields, nil, 0)
	for _, commands := range all {
		h.Apply(commands.Buffer)
		for row, head := range commands.Heads {
			operand := itemAt(&commands.Columns[0], row).appendJSON(nil)
			if commands.Names != nil {
				operand = (&table{labelsOf(commands.Names), commands.Columns}).appendObject(nil, row)
			}
			h.perform(head, string(operand), "")
		}
	}
	return err
}

func (h *fakeHost) slotCount() (count uint32) {
	for _, event := range h.events {
		count = max(count, event.Slot+1)
	}
	return count
}

func (h *fakeHost) Apply(buffer []byte) {
	for len(buffer) > 0 {
		header, rest := headerAt(buffer, 0), buffer[headerBytes:]
		h.perform(header.Head, string(rest[:header.a]), string(rest[header.a:][:header.b]))
		buffer = rest[header.a+header.b:]
	}
}

func (h *fakeHost) perform(head abi.Head, a, b string) {
	owner := owner{uint32(head.Target), h.events[head.Event].Slot}
	if h.cells[owner] == nil {
		h.cells[owner] = map[string]string{}
	}
	switch cells := h.cells[owner]; head.Code {
	case codeEmit:
		h.lines = append(h.lines, fmt.Sprint(head.Event, " ", a))
	case codeFail:
		h.lines = append(h.lines, fmt.Sprint(head.Event, " failed: ", strings.Split(a, "\n")[0]))
	case codeSetValue:
		cells[""] = a
	case codeClear:
		clear(cells)
	case codeMapSet:
		cells[a] = b
	case codeMapRemove:
		delete(cells, a)
	case codeListAppend:
		cells[fmt.Sprintf("%09d", len(cells))] = a
	}
}

func (h *fakeHost) ReadValues(state, slot uint32) abi.Column {
	h.reads++
	var values []string
	for ; slot < h.slotCount(); slot++ {
		values = append(values, h.cells[owner{state, slot}][""])
	}
	return columnOf(values...)
}

// ReadEntries guesses that the first field is the map key.
func (h *fakeHost) ReadEntries(state, event uint32, key []byte) (abi.Column, abi.Column) {
	h.reads++
	var keys, values []string
	for later, guess := range textsOf(h.fields[0])[event:] {
		if later > 0 {
			key = []byte(bytesOfKey(json.RawMessage(guess)))
		}
		keys = append(keys, string(item(keyOfBytes(string(key))).appendJSON(nil)))
		values = append(values, h.cells[owner{state, h.events[int(event)+later].Slot}][string(key)])
	}
	return columnOf(keys...), columnOf(values...)
}

func (h *fakeHost) ReadPage(state, event uint32, start string, limit uint32) (page abi.Page) {
	h.reads++
	var keys, values []string
	for slot := h.events[event].Slot; slot < h.slotCount(); slot++ {
		cells := h.cells[owner{state, slot}]
		names := slices.DeleteFunc(slices.Sorted(maps.Keys(cells)), func(name string) bool { return name < start })
		if len(names) > int(limit) && page.Groups != nil {
			break
		} else if len(names) > int(limit) {
			names, page.Next = names[:limit], names[limit]
		}
		page.Groups = append(page.Groups, abi.Group{Slot: slot, Rows: uint32(len(names))})
		for _, name := range names {
			if values = append(values, cells[name]); !h.isList[state] {
				keys = append(keys, string(item(keyOfBytes(name)).appendJSON(nil)))
			}
		}
		if start != "" || page.Next != "" {
			break
		}
	}
	page.Keys, page.Values = columnOf(keys...), columnOf(values...)
	return page
}

// handler makes an operator of a function.
type handler[In any] func(*Context, In) error

func (h handler[In]) OnRecord(cx *Context, record In) error { return h(cx, record) }

func startOperator[In any](t *testing.T, open func(*Setup) handler[In]) *fakeHost {
	return startHost(t, AsOperator(func(s *Setup) (handler[In], error) { return open(s), nil }))
}

func checkLines(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
