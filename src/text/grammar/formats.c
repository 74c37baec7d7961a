#include "text/grammar/formats.h"

#include "base/size.h"

#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define FOURFOLD "(0[48]|[2468][048]|[13579][26])"
#define DAY_OF_ANY_YEAR                                                                            \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY_OF_ANY_YEAR "|(\\d\\d" FOURFOLD "|" FOURFOLD "00)-02-29)"

#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"

#define AMOUNT "\\d{1,6}"
#define TIME_SPAN "T(" AMOUNT "H(" AMOUNT "M(" AMOUNT "S)?)?|" AMOUNT "M(" AMOUNT "S)?|" AMOUNT "S)"
#define DATE_SPAN "(" AMOUNT "Y(" AMOUNT "M(" AMOUNT "D)?)?|" AMOUNT "M(" AMOUNT "D)?|" AMOUNT "D)"

#define HEX "[0-9a-fA-F]"
#define UUID(version, variant)                                                                     \
    HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}"

#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEXTET HEX "{1,4}"
#define HEXTETS(least, most) "(" HEXTET ":){" #least "," #most "}"
#define SHORTENED(before, after) "|" HEXTETS(1, before) "(:" HEXTET "){1," #after "}"

/* Five labels of up to 41 characters stay within a name's 253. */
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,20}"
#define DOMAIN "([a-zA-Z0-9]+(-[a-zA-Z0-9]+)*\\.)+[a-zA-Z]{2,}"
#define MAILBOX "[\\w+'-]+(\\.[\\w+'-]+)*"

#define URI_TEXT "([\\w.~!$&'()*+,;=:@/?-]|%" HEX HEX ")*"
#define URI "[a-z][a-z0-9+.-]*://[a-zA-Z0-9.-]+(:\\d{1,4})?([/?]" URI_TEXT ")?(#" URI_TEXT ")?"

static const struct {
    const char *name;
    const char *pattern;
} formats[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" DATE_SPAN "(" TIME_SPAN ")?|" TIME_SPAN "|" AMOUNT "W)$"},
    {"uuid", "^" UUID(HEX, HEX) "$"},
    {"uuid4", "^" UUID("4", "[89abAB]") "$"},
    {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
    {"ipv6",
     "^(" HEXTETS(7, 7) HEXTET "|" HEXTETS(1, 7) ":|:(:" HEXTET "){1,7}|::" SHORTENED(6, 1)
         SHORTENED(5, 2) SHORTENED(4, 3) SHORTENED(3, 4) SHORTENED(2, 5) SHORTENED(1, 6) ")$"},
    {"hostname", "^" LABEL "(\\." LABEL "){0,4}$"},
    {"email", "^" MAILBOX "@" DOMAIN "$"},
    {"uri", "^" URI "$"},

    /* Hints from Pydantic and OpenAPI. */
    {"binary", ""},
    {"password", ""},
    {"path", ""},
    {"file-path", ""},
    {"directory-path", ""},
};

const char *format_pattern(Text name) {
    for (size_t i = 0; i < COUNT(formats); i++)
        if (text_is(name, formats[i].name)) return formats[i].pattern;
    return NULL;
}
