package wasmill

import (
	"reflect"
	"strings"

	"wasmill/internal/abi"
)

// The cases of `functions.function-kind`.
const (
	functionScalar = iota
	functionTable
	functionAggregate
)

// The cases of `functions.value-type`.
const (
	typeBoolean = iota
	typeInteger
	typeFloat
	typeText
	typeAny
)

// declareFunction puts off the work until the host asks for the signatures, when a mistake can be reported.
func declareFunction(declaration string, kind uint8, define func(*function)) {
	instance.declarations = append(instance.declarations, func() *function {
		name, rest, isOpened := strings.Cut(declaration, "(")
		list, isClosed := strings.CutSuffix(rest, ")")
		fn := &function{Signature: abi.Signature{Name: name, Kind: kind}}
		fn.names = strings.Fields(strings.ReplaceAll(list, ",", " "))
		define(fn)
		if !isOpened || !isClosed || len(fn.names) != len(fn.Parameters) {
			fail("%q must name the function and each of its %d parameters, as in \"label(s, n)\"", declaration, len(fn.Parameters))
		}
		return fn
	})
}

// parameter adds a parameter, and returns what reads its argument in a row.
func parameter[T any](fn *function) func(row int) T {
	place, name := len(fn.Parameters), ""
	if place < len(fn.names) {
		name = fn.names[place]
	}
	fn.Parameters = append(fn.Parameters, fieldOf(name, reflect.TypeFor[T]()))
	codec := codecFor[T]("the argument `" + name + "`")
	return func(row int) T { return codec.decode(itemAt(&fn.arguments[place], row)) }
}

func fieldOf(name string, form reflect.Type) abi.Field {
	field := abi.Field{Name: name, ValueType: typeAny, IsNullable: form.Kind() == reflect.Pointer}
	if field.IsNullable {
		form = form.Elem()
	}
	switch zero := reflect.Zero(form); {
	case hasOwnEncoding(form):
	case form.Kind() == reflect.Bool:
		field.ValueType = typeBoolean
	case zero.CanInt() || zero.CanUint():
		field.ValueType = typeInteger
	case zero.CanFloat():
		field.ValueType = typeFloat
	case form.Kind() == reflect.String:
		field.ValueType = typeText
	}
	return field
}

func (g *guest) Signatures() (signatures []abi.Signature, err error) {
	defer g.finish(&err)
	for _, declare := range g.declarations {
		fn := declare()
		g.functions, signatures = append(g.functions, fn), append(signatures, fn.Signature)
	}
	return signatures, nil
}
