// SPDX-License-Identifier: GPL-2.0
/* The harness ends each test with _exit(), which would lose gcov's counts. */
/* NOLINTBEGIN */
void __gcov_dump(void);
void __real__exit(int status);
void __wrap__exit(int status);

void __wrap__exit(int status)
{
	__gcov_dump();
	__real__exit(status);
}
/* NOLINTEND */
