// SPDX-License-Identifier: GPL-2.0
// Forks each test and reports as the kselftest harness does, which does not compile as C++.
#ifndef SELFTESTS_CPP_HARNESS_HPP
#define SELFTESTS_CPP_HARNESS_HPP

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include <unistd.h>

#include <pinbuf/pinbuf.hpp>

extern "C" {
#include "common/data.h"
#include "common/keeper.h"
#include "common/machine.h"
}

struct test_case {
	const char *name;
	void (*run)();
};

inline std::vector<test_case> test_cases;

#define TEST(name)                                                                       \
	static void name();                                                              \
	static const bool name##_listed = (test_cases.push_back({ #name, name }), true); \
	static void name()

#define ASSERT(...) require(static_cast<bool>(__VA_ARGS__), __LINE__, #__VA_ARGS__)

[[noreturn]] inline void end_test(int status)
{
	std::fflush(stdout);
	_exit(status);
}

inline void require(bool holds, int line, const char *text)
{
	if (holds)
		return;
	std::printf("# line %d: not true: %s\n", line, text);
	end_test(1);
}

template <class Exception, class Action> Exception thrown_by(Action action)
{
	try {
		action();
	} catch (const Exception &caught) {
		return caught;
	}
	std::printf("# nothing was thrown\n");
	end_test(1);
}

inline bool mentions(const std::exception &caught, const char *text)
{
	return std::string(caught.what()).find(text) != std::string::npos;
}

inline bool is_live(const void *ptr)
{
	return !pinbuf_lookup(ptr, nullptr);
}

// Runs all, or those that are named as "-t NAME".
inline int run_tests(int argc, char **argv)
{
	auto unwanted = [=](const test_case &test) {
		return argc > 1 && !std::count(argv + 1, argv + argc, std::string(test.name));
	};
	std::size_t number = 0, failed = 0;

	test_cases.erase(std::remove_if(test_cases.begin(), test_cases.end(), unwanted),
			 test_cases.end());
	std::printf("TAP version 13\n1..%zu\n", test_cases.size());
	for (const test_case &test : test_cases) {
		std::fflush(stdout);
		pid_t child = fork();

		if (!child) {
			test.run();
			end_test(0);
		}
		bool passed = child > 0 && !test_wait(child);

		failed += !passed;
		std::printf("%s %zu global.%s\n", passed ? "ok" : "not ok", ++number, test.name);
	}
	std::printf("# Totals: pass:%zu fail:%zu xfail:0 xpass:0 skip:0 error:0\n", number - failed,
		    failed);
	return failed != 0;
}

#endif
