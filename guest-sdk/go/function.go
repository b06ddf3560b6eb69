package wasmill

// A call through reflection would cost many times as much as most functions, so there is a generic
// declaration for each number of parameters.

// ExportScalar lets expressions call f. Call it from init.
//
// The declaration names the function and its parameters, as in "half(x)". Their types are those of f: a bool,
// an integer, a float or a string is passed as such, and any other type as JSON. A pointer is nullable. For
// null in a parameter that is not, f is not called and the result is null.
//
// The host may call f more than once for a row, so its result must depend on its arguments alone.
func ExportScalar[A, R any](declaration string, f func(A) (R, error)) {
	exportScalar(declaration, bind(f))
}

// ExportScalar2 is [ExportScalar] for two parameters.
func ExportScalar2[A, B, R any](declaration string, f func(A, B) (R, error)) {
	exportScalar(declaration, bind2(f))
}

// ExportScalar3 is [ExportScalar] for three parameters.
func ExportScalar3[A, B, C, R any](declaration string, f func(A, B, C) (R, error)) {
	exportScalar(declaration, bind3(f))
}

// ExportScalar4 is [ExportScalar] for four parameters.
func ExportScalar4[A, B, C, D, R any](declaration string, f func(A, B, C, D) (R, error)) {
	exportScalar(declaration, bind4(f))
}

// ExportTable is [ExportScalar] for a function that makes any number of rows. Row is a struct with a field
// for each column, named by a `json` tag. Rows that come with an error are dropped.
func ExportTable[A, Row any](declaration string, f func(A) ([]Row, error)) {
	exportTable(declaration, bind(f))
}

// ExportTable2 is [ExportTable] for two parameters.
func ExportTable2[A, B, Row any](declaration string, f func(A, B) ([]Row, error)) {
	exportTable(declaration, bind2(f))
}

// ExportTable3 is [ExportTable] for three parameters.
func ExportTable3[A, B, C, Row any](declaration string, f func(A, B, C) ([]Row, error)) {
	exportTable(declaration, bind3(f))
}

// ExportTable4 is [ExportTable] for four parameters.
func ExportTable4[A, B, C, D, Row any](declaration string, f func(A, B, C, D) ([]Row, error)) {
	exportTable(declaration, bind4(f))
}

// Accumulator is a pointer to the accumulator of an aggregate function. The zero value of Acc stands for no
// rows, and it is stored as state is.
type Accumulator[Acc, R any] interface {
	*Acc
	// Merge adds the accumulator of later rows.
	Merge(later Acc) error
	// Result returns the function's result.
	Result() (R, error)
}

// ExportAggregate is [ExportScalar] for a function that makes one value of many rows. add is the method that
// adds a row to an [Accumulator], as in ExportAggregate("spread(n)", (*Spread).Add).
func ExportAggregate[P Accumulator[Acc, R], Acc, A, R any](declaration string, add func(P, A) error) {
	exportAggregate[Acc, R, P](declaration, bind(func(a A) (*Acc, error) {
		sum := new(Acc)
		return sum, add(sum, a)
	}))
}

// ExportAggregate2 is [ExportAggregate] for two parameters.
func ExportAggregate2[P Accumulator[Acc, R], Acc, A, B, R any](declaration string, add func(P, A, B) error) {
	exportAggregate[Acc, R, P](declaration, bind2(func(a A, b B) (*Acc, error) {
		sum := new(Acc)
		return sum, add(sum, a, b)
	}))
}

// ExportAggregate3 is [ExportAggregate] for three parameters.
func ExportAggregate3[P Accumulator[Acc, R], Acc, A, B, C, R any](declaration string, add func(P, A, B, C) error) {
	exportAggregate[Acc, R, P](declaration, bind3(func(a A, b B, c C) (*Acc, error) {
		sum := new(Acc)
		return sum, add(sum, a, b, c)
	}))
}

// ExportAggregate4 is [ExportAggregate] for four parameters.
func ExportAggregate4[P Accumulator[Acc, R], Acc, A, B, C, D, R any](declaration string, add func(P, A, B, C, D) error) {
	exportAggregate[Acc, R, P](declaration, bind4(func(a A, b B, c C, d D) (*Acc, error) {
		sum := new(Acc)
		return sum, add(sum, a, b, c, d)
	}))
}

// binding adds a Go function's parameters to a signature, and returns what calls it for a row of the arguments.
type binding[R any] func(*function) func(row int) (R, error)

func bind[A, R any](f func(A) (R, error)) binding[R] {
	return func(fn *function) func(int) (R, error) {
		a := parameter[A](fn)
		return func(row int) (R, error) { return f(a(row)) }
	}
}

func bind2[A, B, R any](f func(A, B) (R, error)) binding[R] {
	return func(fn *function) func(int) (R, error) {
		a, b := parameter[A](fn), parameter[B](fn)
		return func(row int) (R, error) { return f(a(row), b(row)) }
	}
}

func bind3[A, B, C, R any](f func(A, B, C) (R, error)) binding[R] {
	return func(fn *function) func(int) (R, error) {
		a, b, c := parameter[A](fn), parameter[B](fn), parameter[C](fn)
		return func(row int) (R, error) { return f(a(row), b(row), c(row)) }
	}
}

func bind4[A, B, C, D, R any](f func(A, B, C, D) (R, error)) binding[R] {
	return func(fn *function) func(int) (R, error) {
		a, b, c, d := parameter[A](fn), parameter[B](fn), parameter[C](fn), parameter[D](fn)
		return func(row int) (R, error) { return f(a(row), b(row), c(row), d(row)) }
	}
}
