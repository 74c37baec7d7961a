/* A server that is a quarter loaded, and stays so until standard input ends. Prints its URL. */
#include <stdio.h>

#include "server/server.h"

int main(void) {
    Error err;
    Server *server = server_start(&(ServerOptions){.host = "127.0.0.1"}, &err);
    if (!server) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }

    server_report_progress(server, "reading weights", 25, 100);
    printf("%s\n", server_url(server));
    fflush(stdout);

    while (getchar() != EOF) continue;
    server_stop(server);
    return 0;
}
