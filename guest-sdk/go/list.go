package wasmill

import (
	"iter"

	"wasmill/internal/abi"
)

// List is a list for each key, or for each parallel instance.
type List[T any] struct{ state state }

// NewList declares a list for each key.
func NewList[T any](s *Setup, name string, options ...StateOption) *List[T] {
	return &List[T]{declare[T](s, name, stateList, options)}
}

// NewSplitList declares a list for each parallel instance. A rescale splits the elements evenly.
func NewSplitList[T any](s *Setup, name string, options ...StateOption) *List[T] {
	return &List[T]{declare[T](s, name, stateSplitList, options)}
}

// NewUnionList declares a list for each parallel instance. A restore gives every instance the
// elements of all.
func NewUnionList[T any](s *Setup, name string, options ...StateOption) *List[T] {
	return &List[T]{declare[T](s, name, stateUnionList, options)}
}

// Append adds an element at the end, without reading the list.
func (l *List[T]) Append(cx *Context, element T) {
	l.state.write(cx, codeListAppend, encode(cx.call, element, l.state.label), nil)
}

// All yields the elements in the order of adding, fetched a page at a time. Finish with it before
// you change the list.
func (l *List[T]) All(cx *Context) iter.Seq[T] {
	return func(yield func(T) bool) {
		var page, element []byte
		for cursor, more := uint64(0), true; more; {
			l.state.beforeRead(cx)
			page, cursor, more = abi.Host.ListPage(l.state.id, cx.index, cursor, pageItems)
			for len(page) > 0 {
				element, _, page = nextItem(page)
				if !yield(decode[T](element, l.state.label)) {
					return
				}
			}
		}
	}
}

// Clear removes every element.
func (l *List[T]) Clear(cx *Context) { l.state.write(cx, codeClear, nil, nil) }
