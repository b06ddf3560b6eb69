package abi

import "unsafe"

// What an export returns: a discriminant, and up to three words of the result or the error.
var answer [4]uint32

// entry is the layout of `snapshot.entry`.
type entry struct {
	keyed      uint32
	key, value span
}

// finish ends a call with these words as its result, or with err.
func finish(err error, words ...uint32) unsafe.Pointer {
	answer[0] = 0
	copy(answer[1:], words)
	if err != nil {
		message := pin([]byte(valid(err.Error())))
		answer = [4]uint32{1, message.start, message.length}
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

//go:wasmexport wasmill:operator/batch-handler@0.1.0#on-batch
func OnBatch(events, eventBytes, keys, keyBytes, values, valueBytes uint32, now int64) unsafe.Pointer {
	unpin()
	handled, commands, err := Guest.OnBatch(
		span{events, eventBytes}.bytes(), span{keys, keyBytes}.bytes(), span{values, valueBytes}.bytes(), now)
	list := pin(commands)
	return finish(err, handled, list.start, list.length)
}

//go:wasmexport wasmill:operator/snapshot@0.1.0#keeps-memory
func KeepsMemory() bool { return Guest.KeepsMemory() }

//go:wasmexport wasmill:operator/snapshot@0.1.0#save
func Save() unsafe.Pointer {
	unpin()
	saved, err := Guest.Save()
	entries := make([]entry, len(saved))
	for i, it := range saved {
		entries[i].value = pin(it.Value)
		if it.Keyed {
			entries[i].keyed, entries[i].key = 1, pin([]byte(it.Key))
		}
	}
	list := pin(entries)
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
