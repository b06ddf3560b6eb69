package abi

import "unsafe"

// What an export returns: a discriminant, and the words of the result or the error.
var answer [7]uint32

// finish ends a call with these words as its result, or with err.
func finish(err error, words ...uint32) unsafe.Pointer {
	answer[0] = 0
	copy(answer[1:], words)
	if err != nil {
		message := pinText(valid(err.Error()))
		answer[0], answer[1], answer[2] = 1, message.start, message.length
	}
	release(0)
	return unsafe.Pointer(&answer)
}

func finishWith[T any](items []T, err error) unsafe.Pointer {
	unpin()
	list := pin(items)
	return finish(err, list.start, list.length)
}

func finishEmpty(err error) unsafe.Pointer { return finishWith([]byte(nil), err) }

//go:wasmexport wasmill:operator/lifecycle@0.1.0#open
func Open() unsafe.Pointer { return finishEmpty(Guest.Open()) }

//go:wasmexport wasmill:operator/column-handler@0.1.0#on-columns
func OnColumns(
	events, eventBytes uint32,
	kind, gaps, gapBytes, data, dataBytes, text, textBytes, ends, endBytes uint32,
	fields, fieldCount, records, recordBytes uint32,
	now int64,
) unsafe.Pointer {
	unpin()
	keys := column{uint8(kind), span{gaps, gapBytes}, span{data, dataBytes}, span{text, textBytes}, span{ends, endBytes}}
	handled, given, err := Guest.OnColumns(viewAs[Event](span{events, eventBytes}), keys.lift(),
		liftColumns(span{fields, fieldCount}), span{records, recordBytes}.bytes(), now)
	list := pinEach(given, lowerCommands)
	result := finish(err, handled, list.start, list.length)
	if err != nil {
		// In a `failure` the message comes after an optional event.
		answer[1], answer[3], answer[4] = 0, answer[1], answer[2]
		if named, isNamed := err.(EventError); isNamed {
			answer[1], answer[2] = 1, named.Event
		}
	}
	return result
}

//go:wasmexport wasmill:operator/snapshot@0.1.0#keeps-memory
func KeepsMemory() bool { return Guest.KeepsMemory() }

//go:wasmexport wasmill:operator/snapshot@0.1.0#save
func Save() unsafe.Pointer {
	unpin()
	saved, err := Guest.Save()
	list := pinEach(saved, lowerEntry)
	return finish(err, list.start, list.length)
}

//go:wasmexport wasmill:operator/snapshot@0.1.0#restore
func Restore(start, count uint32) unsafe.Pointer {
	saved := make([]Entry, count)
	for i, it := range itemsOf[entry](span{start, count}) {
		saved[i].Value = it.value.bytes()
		if isSome(it.keyed) {
			saved[i].Keyed, saved[i].Key = true, string(it.key.bytes())
		}
	}
	return finishEmpty(Guest.Restore(saved))
}

//go:wasmexport wasmill:operator/migration@0.1.0#migrate
func Migrate(state, version, value, valueBytes uint32) unsafe.Pointer {
	return finishWith(Guest.Migrate(state, version, span{value, valueBytes}.bytes()))
}

//go:wasmexport wasmill:operator/aggregate@0.1.0#create
func Create() unsafe.Pointer { return finishWith(Guest.Create()) }

//go:wasmexport wasmill:operator/aggregate@0.1.0#add
func Add(accumulator, accumulatorBytes, records, count uint32) unsafe.Pointer {
	return finishWith(Guest.Add(span{accumulator, accumulatorBytes}.bytes(), listsOf(span{records, count})))
}

//go:wasmexport wasmill:operator/aggregate@0.1.0#merge
func Merge(first, firstBytes, second, secondBytes uint32) unsafe.Pointer {
	return finishWith(Guest.Merge(span{first, firstBytes}.bytes(), span{second, secondBytes}.bytes()))
}

//go:wasmexport wasmill:operator/aggregate@0.1.0#result
func Result(accumulator, accumulatorBytes uint32) unsafe.Pointer {
	return finishWith(Guest.Result(span{accumulator, accumulatorBytes}.bytes()))
}

//go:wasmexport wasmill:operator/window-function@0.1.0#on-window
func OnWindow(key, keyBytes, bounded uint32, start, end int64) unsafe.Pointer {
	return finishEmpty(Guest.OnWindow(string(span{key, keyBytes}.bytes()), isSome(bounded), start, end))
}

//go:wasmexport wasmill:operator/functions@0.1.0#signatures
func Signatures() unsafe.Pointer {
	unpin()
	signatures, err := Guest.Signatures()
	list := pinEach(signatures, lowerSignature)
	return finish(err, list.start, list.length)
}

//go:wasmexport wasmill:operator/functions@0.1.0#call
func Call(function, rows, arguments, count uint32) unsafe.Pointer {
	unpin()
	given, err := Guest.Call(function, rows, liftColumns(span{arguments, count}))
	counts := pinAsBytes(given.Counts)
	columns, failures := pinEach(given.Columns, lowerColumn), pinEach(given.Failures, lowerFailure)
	return finish(err, counts.start, counts.length, columns.start, columns.length, failures.start, failures.length)
}

//go:wasmexport wasmill:operator/functions@0.1.0#merge
func MergeAll(function, accumulators, accumulatorBytes uint32, isFinal bool) unsafe.Pointer {
	return finishWith(Guest.MergeAll(function, string(span{accumulators, accumulatorBytes}.bytes()), isFinal))
}
