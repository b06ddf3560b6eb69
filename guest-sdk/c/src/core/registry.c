// The functions that a program declares. Their macros register them as the program starts.
#include "support.h"

wmi_function *wmi_first_function;
void (*wmi_yield)(const wmi_datum *row);

void wmi_register(wmi_function *function) {
    static wmi_function **end = &wmi_first_function;
    *end = function;
    end = &function->next;
}
