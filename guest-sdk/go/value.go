package wasmill

import "unsafe"

// Value is one value for each key. Like all state it holds what encoding/json writes.
type Value[T any] struct {
	cache *valueCache
	codec codec[T]
}

// NewValue declares one value for each key. The name finds the state again in a checkpoint.
func NewValue[T any](s *Setup, name string, options ...StateOption) *Value[T] {
	return new(valueOf[T](s, name, stateValue, options))
}

func valueOf[T any](s *Setup, name string, kind uint32, options []StateOption) Value[T] {
	cache := &valueCache{state: declare[T](s, name, kind, options)}
	s.caches = append(s.caches, cache)
	return Value[T]{cache, codecFor[T](cache.label)}
}

// Get returns a copy of the value, or the zero value and false if none is set or it has expired.
func (v *Value[T]) Get(cx *Context) (value T, ok bool) {
	if slot := v.cache.integer(cx); slot != nil && v.codec.layout.kind == flatInteger {
		return *(*T)(unsafe.Pointer(&slot.number)), true
	}
	stored := v.cache.get(cx)
	return v.codec.decode(stored), stored.kind != itemMissing
}

// Set stores a copy of value.
func (v *Value[T]) Set(cx *Context, value T) {
	if slot := v.cache.integer(cx); slot != nil && v.codec.layout.kind == flatInteger {
		slot.number, slot.isChanged, slot.writer = *(*int64)(unsafe.Pointer(&value)), true, cx.index
		cx.call.hasEffect = true
		return
	}
	v.cache.set(cx, v.codec.encode(value))
}

// Update changes the value, starting from the zero value if there is none, and returns the new one.
func (v *Value[T]) Update(cx *Context, change func(*T)) T {
	value, _ := v.Get(cx)
	change(&value)
	v.Set(cx, value)
	return value
}

// UpdateEach is [Value.Update] for each row of a batch in turn, so a row sees what earlier rows of its
// key have left. It returns each row's new value.
func (v *Value[T]) UpdateEach(batch *Batch, change func(row int, value *T)) []T {
	values := make([]T, batch.Len())
	cx := batch.Row(0)
	for row := range values {
		cx.moveTo(batch.first + uint32(row))
		values[row], _ = v.Get(cx)
		change(row, &values[row])
		v.Set(cx, values[row])
	}
	return values
}

// Clear removes the value.
func (v *Value[T]) Clear(cx *Context) { v.cache.set(cx, item{}) }

// Fold is an accumulator of type Acc for each key, into which inputs of type In are folded.
type Fold[Acc, In any] struct {
	value Value[Acc]
	fold  func(accumulator Acc, present bool, input In) Acc
}

// NewReducing declares one value for each key. The first input is kept as it is, and reduce folds
// in the others.
func NewReducing[T any](s *Setup, name string, reduce func(T, T) T, options ...StateOption) *Fold[T, T] {
	return &Fold[T, T]{valueOf[T](s, name, stateReducing, options), func(sum T, present bool, input T) T {
		if !present {
			return input
		}
		return reduce(sum, input)
	}}
}

// NewAggregating declares one accumulator for each key, which starts as its zero value.
func NewAggregating[Acc, In any](s *Setup, name string, add func(*Acc, In), options ...StateOption) *Fold[Acc, In] {
	value := valueOf[Acc](s, name, stateAggregating, options)
	return &Fold[Acc, In]{value, func(sum Acc, _ bool, input In) Acc {
		add(&sum, input)
		return sum
	}}
}

// Add folds an input in.
func (f *Fold[Acc, In]) Add(cx *Context, input In) {
	sum, present := f.value.Get(cx)
	f.value.Set(cx, f.fold(sum, present, input))
}

// Get returns the accumulator, and whether anything was added.
func (f *Fold[Acc, In]) Get(cx *Context) (Acc, bool) { return f.value.Get(cx) }

// Clear forgets what was added.
func (f *Fold[Acc, In]) Clear(cx *Context) { f.value.Clear(cx) }
