// The benchmark's operators, as tests/benchmark/fraud/README.md specifies them.
package main

import "wasmill"

func init() {
	wasmill.Export(wasmill.OneOf(map[string]wasmill.Code{
		"fraud":  wasmill.AsOperator(openFraud),
		"visits": wasmill.AsBatchOperator(openVisits),
	}))
}

func main() {}
