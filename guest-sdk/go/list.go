package wasmill

import "iter"

// List is a list for each key, or for each parallel instance.
type List[T any] struct {
	cache *listCache
	codec codec[T]
}

// NewList declares a list for each key.
func NewList[T any](s *Setup, name string, options ...StateOption) *List[T] {
	return listOf[T](s, name, stateList, options)
}

// NewSplitList declares a list for each parallel instance. A rescale splits the elements evenly.
func NewSplitList[T any](s *Setup, name string, options ...StateOption) *List[T] {
	return listOf[T](s, name, stateSplitList, options)
}

// NewUnionList declares a list for each parallel instance. A restore gives every instance the
// elements of all.
func NewUnionList[T any](s *Setup, name string, options ...StateOption) *List[T] {
	return listOf[T](s, name, stateUnionList, options)
}

func listOf[T any](s *Setup, name string, kind uint32, options []StateOption) *List[T] {
	cache := new(listCache)
	cache.state = declare[T](s, name, kind, options)
	s.caches = append(s.caches, cache)
	return &List[T]{cache, codecFor[T](cache.label)}
}

// Append adds an element at the end, without reading the list.
func (l *List[T]) Append(cx *Context, element T) { l.cache.append(cx, l.codec.encode(element)) }

// All yields the elements in the order of adding, fetched a page at a time. Finish with it before
// you change the list.
func (l *List[T]) All(cx *Context) iter.Seq[T] {
	return func(yield func(T) bool) {
		for page, next := l.cache.page(cx, ""); ; page, next = l.cache.page(cx, next) {
			for _, element := range page {
				if !yield(l.codec.decode(element)) {
					return
				}
			}
			if next == "" {
				return
			}
		}
	}
}

// Clear removes every element.
func (l *List[T]) Clear(cx *Context) { l.cache.clear(cx) }
