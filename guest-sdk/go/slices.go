package wasmill

import (
	"reflect"
	"slices"
	"unsafe"

	"wasmill/internal/abi"
)

// A batch's columns as Go slices. Integers, text and the batch's keys are converted all at once, and
// anything else an element at a time.

// elementsOf views a slice whose elements lie in memory as T does.
func elementsOf[T any](slice reflect.Value) []T {
	return unsafe.Slice((*T)(slice.UnsafePointer()), slice.Len())
}

// decodeSlice returns a slice of type form with so many rows of a column, from first on.
func decodeSlice(form reflect.Type, column *abi.Column, first, rows int, what string) reflect.Value {
	slice, element := reflect.MakeSlice(form, rows, rows), layoutOf(form.Elem())
	// A gap holds 0 or empty text already.
	switch {
	case element.kind == flatInteger && column.Kind == abi.IntegerColumn:
		copy(elementsOf[int64](slice), column.Data[first:])
	case element.kind == flatText && column.Kind == abi.TextColumn:
		texts := elementsOf[string](slice)
		for row := range texts {
			texts[row] = textAt(column, first+row)
		}
	default:
		start, size := slice.UnsafePointer(), element.form.Size()
		for row := range rows {
			if it := itemAt(column, first+row); !element.read(it, unsafe.Add(start, uintptr(row)*size)) {
				slice.Index(row).SetZero()
				if err := unmarshal(it.appendJSON(nil), slice.Index(row).Addr().Interface(), what); err != nil {
					fail("%w", err)
				}
			}
		}
	}
	return slice
}

// encodeSlice makes a column of a slice that has an element for each row.
func (b *Batch) encodeSlice(column *columnBuilder, slice reflect.Value) {
	element := layoutOf(slice.Type().Elem())
	switch {
	case element.kind == flatInteger:
		column.kind, column.rows = itemInteger, slice.Len()
		column.data = append(column.data, elementsOf[int64](slice)...)
		return
	case element.kind == flatKey && b.hasKeys(elementsOf[string](slice)):
		column.join(itemJSON, elementsOf[string](slice), ',')
		return
	case element.kind == flatText:
		// The zero bytes come after the check, which they would fail.
		if column.join(itemText, elementsOf[string](slice), ' '); isPlain(unsafe.String(&column.text[0], len(column.text))) {
			for _, end := range column.ends {
				column.text[end] = 0
			}
			return
		}
		column.reset()
	}
	start, size := slice.UnsafePointer(), element.form.Size()
	for row := range slice.Len() {
		column.add(element.encode(unsafe.Add(start, uintptr(row)*size), theOutput))
	}
}

// hasKeys says whether these are the rows' own keys, which need no check.
func (b *Batch) hasKeys(keys []string) bool {
	events := b.call.events[b.first:b.end]
	for row := range events {
		if slot := events[row].Slot; slot == noSlot || !isSame(keys[row], textAt(&b.call.keys, int(slot))) {
			return false
		}
	}
	return true
}

// join fills an empty column with texts as they are.
func (b *columnBuilder) join(kind itemKind, texts []string, separator byte) {
	all, ends := b.text, slices.Grow(b.ends, len(texts))[:len(texts)]
	for row, text := range texts {
		all = append(append(all, text...), separator)
		ends[row] = uint32(len(all) - 1)
	}
	b.kind, b.rows, b.text, b.ends = kind, len(texts), all, ends
}
