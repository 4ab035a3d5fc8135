// The same program as C++, with namespaces, classes, bases, references and templates.
#include "values.h"

namespace sensors {

enum class Unit : uint8_t { Celsius = 1, Pascal = 200 };

KEEP int count = 3;

struct Named {
    const char *name = "probe";
    int id = 1;
};

struct Counted {
    int uses = 5;
};

class Sensor : public Named, public Counted {
public:
    static int created;
    Unit unit = Unit::Pascal;
    int id = 2;

    NOINLINE virtual int read(int channel, const point &origin)
    {
        int &alias = uses;
        alias += channel;
        return consume(origin.x + id + count) + alias; // in a method
    }

private:
    static const int limit = 12;
};

KEEP int Sensor::created = 9;

} // namespace sensors

struct Left : virtual sensors::Counted {
    int left = 6;
};

struct Right : virtual sensors::Counted {
    int right = 7;
};

struct Diamond : Left, Right {
    int own = 8;
};

template <typename T, int Size> struct Ring {
    T items[Size];
    int used;

    NOINLINE void push(T item)
    {
        items[used++ % Size] = item;
        consume(used); // in a template
        sink = used;
    }
};

namespace {
KEEP int anonymous = 4;
}

KEEP int count = 30;
KEEP sensors::Sensor sensor;
KEEP sensors::Sensor *volatile chosen = &sensor;
KEEP Diamond diamond;
KEEP Ring<int16_t, 3> ring;
KEEP struct {
    int &alias;
} counter = {count};

NOINLINE int overloaded(int value)
{
    return consume(value) + 1;
}

NOINLINE int overloaded(float value)
{
    return consume((int)value) + 2;
}

NOINLINE static void use_classes()
{
    point origin = {3, 4};
    chosen->read(sink & 1, origin);
    ring.push((int16_t)-sink);
    auto add = [&origin](int step) NOINLINE {
        return consume(origin.y + step) + step; // in a lambda
    };
    sink = add(overloaded(sink) + overloaded(2.5f));
}

#include "main.c"
