package abi

import "unsafe"

// The host asks for memory at moments when the guest may call no import. Go's collector reads the
// clock, which is one, so that memory cannot come from Go's heap. It comes from this arena, which is
// emptied after every call. The collector is thus free to run whenever the operator does.
var arena struct{ base, top, end uint32 }

// The first part of the arena. The WASI adapter takes its own memory from it before Go's heap exists.
var firstPart [192 << 10]byte

const pageBytes = 64 << 10

func init() {
	// What the adapter has taken is never given back.
	arena.base = arena.top
}

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmexport cabi_realloc
//go:nosplit
func Realloc(old, oldSize, align, size uint32) uint32 {
	if arena.end == 0 {
		arena.top = uint32(uintptr(unsafe.Pointer(&firstPart)))
		arena.end = arena.top + uint32(len(firstPart))
	}
	start := (arena.top + align - 1) &^ (align - 1)
	if uint64(start)+uint64(size) > uint64(arena.end) {
		// The old part is abandoned. Doubling keeps all of those smaller than the one in use.
		room := (max(size, 2*(arena.end-arena.base)) + pageBytes - 1) &^ (pageBytes - 1)
		start = uint32(uintptr(sbrk(uintptr(room))))
		if start == 0 {
			panic("out of memory")
		}
		arena.base, arena.end = start, start+room
	}
	arena.top = start + size
	if oldSize > 0 {
		copy(span{start, size}.bytes(), span{old, oldSize}.bytes())
	}
	return start
}

// release frees what the host has asked for since the arena's top was at mark.
func release(mark uint32) {
	// Parts lie at rising addresses, so a mark below the base is in an abandoned one.
	arena.top = max(mark, arena.base)
}

// span is a list or a string: an address and a number of items.
type span struct{ start, length uint32 }

// itemsOf views a list. Its address must come from the host, which has checked it and its alignment.
func itemsOf[T any](list span) []T {
	if list.length == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Add(nil, list.start)), list.length)
}

func (s span) bytes() []byte { return itemsOf[byte](s) }

// viewAs views a list of bytes as items. Wasm is little-endian, and needs no alignment.
func viewAs[T any](bytes span) []T {
	return itemsOf[T](span{bytes.start, bytes.length / uint32(unsafe.Sizeof(*new(T)))})
}

// listsOf views a list of lists of bytes.
func listsOf(list span) [][]byte {
	lists := make([][]byte, list.length)
	for i, item := range itemsOf[span](list) {
		lists[i] = item.bytes()
	}
	return lists
}

// What the host may still read. Being here puts it on the heap, where nothing moves, and keeps it alive.
var pinned []unsafe.Pointer

// pin gives an address for items that holds until unpin, which each call does before it pins its result.
func pin[T any](items []T) span {
	start := unsafe.Pointer(unsafe.SliceData(items))
	pinned = append(pinned, start)
	return span{uint32(uintptr(start)), uint32(len(items))}
}

// pinAsBytes is the reverse of viewAs.
func pinAsBytes[T any](items []T) span {
	return span{pin(items).start, uint32(len(items)) * uint32(unsafe.Sizeof(*new(T)))}
}

func pinText(text string) span { return pin(unsafe.Slice(unsafe.StringData(text), len(text))) }

// pinEach pins a list of what lower makes of each item.
func pinEach[T, Layout any](items []T, lower func(T) Layout) span {
	lowered := make([]Layout, len(items))
	for i, item := range items {
		lowered[i] = lower(item)
	}
	return pin(lowered)
}

func unpin() {
	clear(pinned)
	pinned = pinned[:0]
}
