package wasmill

import (
	"reflect"

	"wasmill/internal/abi"
)

// BatchOperator is an operator that handles a run of records at once, in place of [Operator].
//
// Columns is a struct with a slice for each field that it reads, named by a `json` tag. Where a record lacks
// the field, the slice has the zero value. If OnBatch fails, the host undoes it and passes the records one at
// a time. Where a batch ends is up to the host, so the results should not depend on that.
type BatchOperator[Columns any] interface {
	OnBatch(batch *Batch, columns Columns) error
}

// AsBatchOperator is [AsOperator] for an operator that handles batches.
func AsBatchOperator[Columns any, O BatchOperator[Columns]](open func(*Setup) (O, error)) Code {
	return Code{func(s *Setup) error {
		members := columnsOf(reflect.TypeFor[Columns](), "the input of `OnBatch`")
		operator, err := open(s)
		if err != nil {
			return err
		}
		s.fields, s.selects = namesOf(members), true
		s.onBatch = func(b *Batch) error {
			var columns Columns
			fields, first := b.call.record.fields, int(b.call.events[b.first].Start)
			for i, member := range members {
				column := &fields.columns[fields.places[i]]
				slice := decodeSlice(member.form, column, first, b.Len(), "the field `"+member.name+"`")
				reflect.ValueOf(&columns).Elem().Field(member.index).Set(slice)
			}
			return operator.OnBatch(b, columns)
		}
		return s.adopt(methodsOf[BatchOperator[Columns]](&operator))
	}}
}

// The members of each struct of columns that has been met.
var columnTypes = map[reflect.Type][]member{}

func columnsOf(form reflect.Type, what string) []member {
	members, isKnown := columnTypes[form]
	if !isKnown {
		members = membersOf(form, what)
		for _, member := range members {
			if member.form.Kind() != reflect.Slice {
				fail("the column `%s` of %s must be a slice, not %v", member.name, what, member.form)
			}
		}
		columnTypes[form] = members
	}
	return members
}

func namesOf(members []member) []string {
	names := make([]string, len(members))
	for i, member := range members {
		names[i] = member.name
	}
	return names
}

// Batch is a run of one input's records, which are its rows. It must not be kept after the handler returns.
type Batch struct {
	call *call
	// Its events.
	first, end uint32
}

// Len returns the number of rows, which is at least one.
func (b *Batch) Len() int { return int(b.end - b.first) }

// IsRight says whether the records are of the right input, in an operator with two.
func (b *Batch) IsRight() bool { return b.call.events[b.first].Input == 1 }

// Keys returns each row's [Context.Key].
func (b *Batch) Keys() []Key {
	keys, cx := make([]Key, b.Len()), b.Row(0)
	for row := range keys {
		cx.moveTo(b.first + uint32(row))
		keys[row] = cx.Key()
	}
	return keys
}

// Times returns each row's [Context.Time].
func (b *Batch) Times() []Timestamp {
	times, cx := make([]Timestamp, b.Len()), b.Row(0)
	for row := range times {
		cx.moveTo(b.first + uint32(row))
		times[row] = cx.Time()
	}
	return times
}

// Row returns a row's context, through which to emit for it or use any state of its key. It refuses timers.
func (b *Batch) Row(row int) *Context {
	if row < 0 || row >= b.Len() {
		fail("a batch of %d rows has no row %d", b.Len(), row)
	}
	cx := &Context{call: b.call}
	cx.moveTo(b.first + uint32(row))
	return cx
}

// Emit emits an object for each row. columns is a struct with a slice for each of the object's fields,
// named by a `json` tag. All output comes in the order of the rows, and for one row in that of the calls.
func (b *Batch) Emit(columns any) { b.EmitTo(Output{}, columns) }

// EmitTo is [Batch.Emit] for a side output.
func (b *Batch) EmitTo(output Output, columns any) {
	members := columnsOf(reflect.TypeOf(columns), "a batch's output")
	if len(members) == 0 {
		fail("a batch's output needs a column, and %T has none", columns)
	}
	builders := b.call.output.emptyBuilders(len(members))
	commands := abi.Commands{Heads: make([]abi.Head, b.Len()), Names: namesOf(members)}
	for row := range b.Len() {
		commands.Heads[row] = headOf(codeEmit, output.id, b.first+uint32(row))
	}
	for i, member := range members {
		slice := reflect.ValueOf(columns).Field(member.index)
		if slice.Len() != b.Len() {
			fail("the column `%s` has %d rows, but the batch has %d", member.name, slice.Len(), b.Len())
		}
		b.encodeSlice(&builders[i], slice)
		commands.Columns = append(commands.Columns, builders[i].column())
	}
	b.call.output.addColumns(commands)
}
