// The operators that `config.operator` picks from.
#include <wasmill.h>

void open_fraud(wm_setup *setup);
void open_visits(wm_setup *setup);
