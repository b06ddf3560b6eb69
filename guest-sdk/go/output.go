package wasmill

import (
	"cmp"
	"slices"

	"wasmill/internal/abi"
)

const theOutput = "the output"

// output is what a call has emitted. The host takes that only in the order of the events, so it is either
// one batch's columns, or else commands in a buffer, which can be sorted.
type output struct {
	columns abi.Commands
	// These own the memory of the columns.
	builders []columnBuilder

	buffer      []byte
	lastEvent   uint32
	isUnordered bool
}

func (o *output) reset() { *o = output{builders: o.builders, buffer: o.buffer[:0]} }

// begin returns the buffer with room for a command's header. Append the operand, and pass that to end.
func (o *output) begin() []byte {
	if o.columns.Heads != nil {
		o.moveColumnsToBuffer()
	}
	return appendHeader(o.buffer)
}

func (o *output) end(head abi.Head, buffer []byte) {
	*headerAt(buffer, len(o.buffer)) = header{head, uint32(len(buffer) - len(o.buffer) - headerBytes), 0}
	o.buffer, o.lastEvent, o.isUnordered = buffer, head.Event, o.isUnordered || head.Event < o.lastEvent
}

// emptyBuilders returns builders for the columns that are passed to addColumns next.
func (o *output) emptyBuilders(count int) []columnBuilder {
	o.moveColumnsToBuffer()
	o.builders = slices.Grow(o.builders[:0], count)[:count]
	for i := range o.builders {
		o.builders[i].reset()
	}
	return o.builders
}

func (o *output) addColumns(columns abi.Commands) {
	if o.columns = columns; len(o.buffer) > 0 {
		o.moveColumnsToBuffer()
	}
}

func (o *output) moveColumnsToBuffer() {
	heads, rows := o.columns.Heads, table{labelsOf(o.columns.Names), o.columns.Columns}
	o.columns = abi.Commands{}
	for row, head := range heads {
		o.end(head, rows.appendObject(o.begin(), row))
	}
}

// commands returns all of it. What one event has emitted keeps its order.
func (o *output) commands() abi.Commands {
	if o.isUnordered {
		var commands [][]byte
		for rest := o.buffer; len(rest) > 0; {
			length := headerBytes + int(headerAt(rest, 0).a)
			commands, rest = append(commands, rest[:length]), rest[length:]
		}
		slices.SortStableFunc(commands, func(a, b []byte) int { return cmp.Compare(headerAt(a, 0).Event, headerAt(b, 0).Event) })
		o.buffer = slices.Concat(commands...)
	}
	o.columns.Buffer = o.buffer
	return o.columns
}
