/* The C++ library's containers, for a debugger to read, and functions for it to call. */
#include <array>
#include <atomic>
#include <cstdarg>
#include <cstdint>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <vector>

/* These share a section with `main`, so that the linker keeps them. */
#define CALLABLE __attribute__((noinline, used, section(".text.callable")))

struct Point {
    int x, y;
    int sum(int more) const;
};

CALLABLE int Point::sum(int more) const { return x + y + more; }

struct Link {
    int value;
    std::shared_ptr<Link> next;
};

struct All {
    std::array<int16_t, 3> fixed{1, -2, 3};
    std::vector<Point> points{{1, 2}, {3, 4}};
    std::vector<int> none;
    std::string brief = "boiler";
    std::string lengthy = "a name too long to be kept inside";
    std::optional<int> zero = 0;
    std::optional<int> absent;
    std::unique_ptr<Point> owned = std::make_unique<Point>(Point{5, 6});
    std::unique_ptr<Point> null;
    std::shared_ptr<Link> circle = std::make_shared<Link>();
    std::atomic<uint32_t> count{7};
};

All *all;
volatile uint32_t ticks, written;

extern "C" {
void SysTick_Handler() { ticks = ticks + 1; }
CALLABLE int64_t mixed(int8_t a, int64_t b, uint16_t c, int64_t d, const char *e) { return a + b + c + d + strlen(e); }
CALLABLE double weigh(float a, double b, float c, int d) { return a + 10 * b + 100 * c + 1000 * d; }
CALLABLE void store(uint32_t value) { written = value; }
CALLABLE int area(const Point &point) { return point.x * point.y; }
CALLABLE float load(const volatile uint32_t *address, float scale) { return *address * scale; }
CALLABLE void await_tick() { for (uint32_t before = ticks; ticks == before;) {} }
CALLABLE Point origin() { return {}; }

CALLABLE double add_doubles(int count, ...)
{
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count--) {
        sum += va_arg(list, double);
    }
    va_end(list);
    return sum;
}

CALLABLE void inspect() { __asm volatile("" ::: "memory"); }
}

CALLABLE int main()
{
    all = new All;
    all->circle->next = all->circle;
    *(volatile uint32_t *)0xE000E014 = 1000; /* SysTick's reload */
    *(volatile uint32_t *)0xE000E010 = 7;
    for (;;) {
        inspect();
        await_tick();
    }
}
