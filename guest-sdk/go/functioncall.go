package wasmill

import (
	"math"
	"reflect"
	"unsafe"

	"wasmill/internal/abi"
)

const theResult = "the result"

// function puts a typed function behind the host's calls for columns.
type function struct {
	abi.Signature
	// The parameters' names, as they were declared.
	names []string
	// apply calls it for a row of the arguments and adds the results, or fails and adds none.
	apply func(row int) error
	// merge is an aggregate's `functions.merge`.
	merge func(accumulators string, finish bool) (item, error)

	arguments []abi.Column
	results   []columnBuilder
	counts    []uint32
}

func (fn *function) addResult(name string, form reflect.Type) {
	fn.Results, fn.results = append(fn.Results, fieldOf(name, form)), append(fn.results, columnBuilder{})
}

// resultAt is [layout.encode], but a float stays one.
func resultAt(l *layout, at unsafe.Pointer) item {
	if it := l.scalar(at); it.kind == itemInteger || it.kind == itemFloat && math.Abs(it.float()) <= math.MaxFloat64 {
		return it
	}
	return l.encode(at, theResult)
}

func exportScalar[R any](declaration string, bind binding[R]) {
	declareFunction(declaration, functionScalar, func(fn *function) {
		call, result, layout := bind(fn), new(R), layoutOf(reflect.TypeFor[R]())
		fn.addResult(fn.Name, layout.form)
		fn.apply = func(row int) (err error) {
			if *result, err = call(row); err == nil {
				fn.results[0].add(resultAt(layout, unsafe.Pointer(result)))
			}
			return err
		}
	})
}

func exportTable[Row any](declaration string, bind binding[[]Row]) {
	declareFunction(declaration, functionTable, func(fn *function) {
		call, form := bind(fn), reflect.TypeFor[Row]()
		var fields []flatField
		for _, member := range membersOf(form, "a row of `"+fn.Name+"`") {
			fn.addResult(member.name, member.form)
			fields = append(fields, flatField{layout: layoutOf(member.form), offset: form.Field(member.index).Offset})
		}
		// All are encoded before any is added, since encoding may fail.
		var made []item
		fn.apply = func(row int) error {
			rows, err := call(row)
			if err != nil {
				return err
			}
			made = made[:0]
			for i := range rows {
				for _, field := range fields {
					made = append(made, resultAt(field.layout, unsafe.Add(unsafe.Pointer(&rows[i]), field.offset)))
				}
			}
			for i, it := range made {
				fn.results[i%len(fields)].add(it)
			}
			fn.counts = append(fn.counts, uint32(len(rows)))
			return nil
		}
	})
}

func exportAggregate[Acc, R any, P Accumulator[Acc, R]](declaration string, bind binding[*Acc]) {
	declareFunction(declaration, functionAggregate, func(fn *function) {
		call, codec, layout := bind(fn), codecFor[Acc]("the accumulator of `"+fn.Name+"`"), layoutOf(reflect.TypeFor[R]())
		checkStorable[Acc](codec.what)
		fn.addResult(fn.Name, layout.form)
		fn.apply = func(row int) error {
			sum, err := call(row)
			if err == nil {
				fn.results[0].add(codec.encode(*sum))
			}
			return err
		}
		fn.merge = func(accumulators string, finish bool) (item, error) {
			var sum Acc
			for i, later := range codec.decodeArray(accumulators) {
				if i == 0 {
					sum = later
				} else if err := P(&sum).Merge(later); err != nil {
					return item{}, err
				}
			}
			if !finish {
				return codec.encode(sum), nil
			}
			result, err := P(&sum).Result()
			if err != nil {
				return item{}, err
			}
			return resultAt(layout, unsafe.Pointer(&result)), nil
		}
	})
}

func (g *guest) Call(number, rows uint32, arguments []abi.Column) (returned abi.Returned, err error) {
	defer g.finish(&err)
	fn := g.functions[number]
	fn.arguments, fn.counts = arguments, fn.counts[:0]
	for i := range fn.results {
		fn.results[i].reset()
	}
	for row := 0; ; row++ {
		var failure error
		if row, failure = g.applyUntilFailure(fn, row, int(rows)); failure == nil {
			break
		}
		returned.Failures = append(returned.Failures, abi.Failure{Row: uint32(row), Message: failure.Error()})
		if fn.Kind == functionTable {
			fn.counts = append(fn.counts, 0)
		} else {
			fn.results[0].addFiller()
		}
	}
	returned.Counts = fn.counts
	for i := range fn.results {
		returned.Columns = append(returned.Columns, fn.results[i].column())
	}
	return returned, nil
}

func (g *guest) applyUntilFailure(fn *function, first, end int) (row int, err error) {
	defer func() { g.setup.catch(recover(), &err) }()
	for row = first; row < end; row++ {
		if err = fn.apply(row); err != nil {
			break
		}
	}
	return row, err
}

func (g *guest) MergeAll(number uint32, accumulators string, finish bool) (json []byte, err error) {
	defer g.finish(&err)
	merged, err := g.functions[number].merge(accumulators, finish)
	return merged.appendJSON(nil), err
}
