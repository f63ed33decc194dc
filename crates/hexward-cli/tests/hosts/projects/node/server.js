import { createServer } from "node:http";
import ms from "ms";

const server = createServer((request, response) => {
  response.end(`${ms(request.url.slice(1))}\n`);
});
server.listen(8123, "localhost");
