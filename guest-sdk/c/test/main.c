#include "check.h"

int main(void) {
    test_values();
    test_packed();
    test_functions();
    assert(!wm_failed());
    return 0;
}
