struct Choice {
    const char *word;
    Element element;
    int64_t itemsize = BytesOf(element);
};

inline std::ostream &operator<<(std::ostream &out, const Choice &choice)
{
    return out << choice.word;
}

// One argument. An empty one counts as not given.
struct Word {
    std::string name;
    std::string text;
    const char *usage;

    template <typename T>
    Word Or(const T &fallback) const
    {
        std::ostringstream spelled;
        spelled.precision(17);
        spelled << fallback;
        return {name, text.empty() ? spelled.str() : text, nullptr};
    }

    std::string Text() const
    {
        if (text.empty() && usage != nullptr) {
            Stop(name, " is missing\nUsage: ", usage);
        }
        return text;
    }

    int64_t Integer(int64_t least = INT64_MIN, int64_t most = INT64_MAX) const
    {
        const std::string digits = Text();
        char *end = nullptr;
        errno = 0;
        const int64_t number = std::strtoll(digits.c_str(), &end, 10);
        if (digits.empty() || *end != '\0' || errno != 0) {
            Stop(name, " must be a whole number", errno == ERANGE ? " of 64 bits" : "", ", not '", text, "'");
        }
        if (number < least || number > most) {
            Stop(name, " is ", number, ", but must be at ", number < least ? "least " : "most ",
                number < least ? least : most);
        }
        return number;
    }

    double Real(double least = -INFINITY) const
    {
        const std::string digits = Text();
        char *end = nullptr;
        const double number = std::strtod(digits.c_str(), &end);
        if (digits.empty() || *end != '\0') {
            Stop(name, " must be a number, not '", text, "'");
        }
        if (number < least) {
            Stop(name, " is ", text, ", but must be at least ", least);
        }
        return number;
    }

    Choice OneOf(std::initializer_list<Choice> choices) const
    {
        std::string words;
        for (const Choice &choice : choices) {
            if (Text() == choice.word) {
                return choice;
            }
            words += Join(" ", choice.word);
        }
        Stop(name, " is '", text, "', but must be one of", words);
    }
};

struct Arguments {
    int count;
    char **words;
    const char *usage;
    int taken = 0;

    Word Next(const char *name) { return {name, ++taken < count ? words[taken] : "", usage}; }

    Word Environment(const char *name) const
    {
        const char *text = std::getenv(name);
        return {name, text != nullptr ? text : "", usage};
    }

    void End() const
    {
        if (taken + 1 < count) {
            Stop("'", words[taken + 1], "' is one argument too many\nUsage: ", usage);
        }
    }
};
