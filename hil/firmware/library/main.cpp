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
    Point flipped() const;
};

CALLABLE int Point::sum(int more) const { return x + y + more; }
CALLABLE Point Point::flipped() const { return {y, x}; }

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

/* One structure for each way of passing one. */
struct Colour { uint8_t red, green, blue; };
struct Stamp { int64_t time; char zone[4]; };
struct Vector { float axes[3]; };
struct Span { double from, to; };

Colour colour{1, 2, 3};
Stamp stamp{1LL << 40, "UTC"};
Vector up{{0.5f, 1.5f, 2.5f}};
Span span{1, 4};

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
CALLABLE Colour lighter(Colour c) { return {uint8_t(c.red + 9), c.green, uint8_t(c.blue * 2)}; }
CALLABLE Point moved(int a, int b, Point split, int c) { return {split.x + a * b, split.y + c}; }
CALLABLE int64_t later(int a, Stamp aligned, int b) { return aligned.time + 10 * a + 100 * b + aligned.zone[2]; }
CALLABLE Vector scaled(float by, double add, Vector v, float z) { return {{v.axes[0] * by, v.axes[1] + float(add), v.axes[2] * z}}; }
CALLABLE Span joined(Span a, Span b, Span c, Span d, Span spilt, int e, int f, int g, Point unsplit)
{
    return {a.from + b.to + c.to + d.to + 10 * spilt.to, double(e + f + g + 100 * unsplit.x + 1000 * unsplit.y)};
}
CALLABLE int or_else(std::optional<int> value) { return value.value_or(-1); }
CALLABLE int length(std::string text) { return text.size(); }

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
    __asm volatile("" ::"r"(&colour), "r"(&stamp), "r"(&up), "r"(&span)); /* so that the linker keeps them */
    *(volatile uint32_t *)0xE000E014 = 1000; /* SysTick's reload */
    *(volatile uint32_t *)0xE000E010 = 7;
    for (;;) {
        inspect();
        await_tick();
    }
}
