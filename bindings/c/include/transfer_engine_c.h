/* Moonquake's C interface. Its names and layouts are those of Mooncake's classic one, so a program
 * that was built for that links against this unchanged. docs/reference/c-api.md is its manual.
 *
 * Every function is thread-safe, and keeps none of the strings or arrays that it is given. Where
 * one returns an int, 0 is success. An error is 1 from the functions that take a batch, and -1 from
 * the rest; its cause goes to standard error. */
#ifndef MOONQUAKE_TRANSFER_ENGINE_C_H_
#define MOONQUAKE_TRANSFER_ENGINE_C_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, readability-identifier-naming): this is C, with given names. */
typedef void* transfer_engine_t;
typedef void* transport_t;
typedef int32_t segment_id_t;
typedef segment_id_t segment_handle_t;
typedef uint64_t batch_id_t;

/* The id of this engine's own memory, which need not be opened. */
#define LOCAL_SEGMENT 0
#define INVALID_BATCH UINT64_MAX

#define OPCODE_READ 0
#define OPCODE_WRITE 1

/* A task's status is only ever PENDING, COMPLETED or FAILED. */
#define STATUS_WAITING 0
#define STATUS_PENDING 1
#define STATUS_INVALID 2
#define STATUS_CANCELED 3
#define STATUS_COMPLETED 4
#define STATUS_TIMEOUT 5
#define STATUS_FAILED 6

typedef struct transfer_request {
  int opcode;
  void* source; /* The local buffer, for reads and for writes. */
  segment_id_t target_id;
  uint64_t target_offset; /* An address in the peer. */
  uint64_t length;
} transfer_request_t;

typedef struct transfer_status {
  int status;
  uint64_t transferred_bytes;
} transfer_status_t;

/* Each string ends at its first zero byte. */
typedef struct notify_msg {
  char* name;
  char* msg;
} notify_msg_t;

typedef struct buffer_entry {
  void* addr;
  size_t length;
} buffer_entry_t;

typedef struct nic_load_stat {
  char device_name[64];
  uint64_t inflight_bytes;   /* Posted by this engine, and not yet completed. */
  double ewma_bandwidth_bps; /* In bytes per second; 0 until one of its rails is measured. */
} nic_load_stat_t;
/* NOLINTEND(modernize-use-using, readability-identifier-naming) */

/* Engines */

/* `metadata` is "P2PHANDSHAKE" or a store's address, and `name` is "host" or "host:port". A `host`
 * and a `port` override the name's. What is NULL, empty or 0 comes from MOONQUAKE_CONFIG and the
 * MOONQUAKE_SET_ variables. Returns NULL if the engine cannot start. */
transfer_engine_t createTransferEngine(const char* metadata, const char* name, const char* host,
                                       uint64_t port, int auto_discover);
/* Ends other threads' calls in progress. On success, no registered memory is touched again. After
 * an error a NIC or a stopped peer may still write it: keep it, and call this again. */
int shutdownTransferEngine(transfer_engine_t engine);
/* Shuts down and frees the engine. It can report a failed shutdown only on standard error. */
void destroyTransferEngine(transfer_engine_t engine);
/* Makes `exit`, SIGTERM and SIGINT shut the engine down. After a signal the process exits, with
 * 128 plus its number. It replaces the handlers of both signals. */
void enableGracefulShutdown(transfer_engine_t engine);
/* Writes "host:port", the engine's name if there is no store. Too short a buffer is an error. */
int getLocalIpAndPort(transfer_engine_t engine, char* buffer, size_t buffer_length);

/* The settings decide which transports run. Without `auto_discover`, requests try an installed one
 * first. Returns NULL for one that is unknown or disabled. `args` is not read. */
transport_t installTransport(transfer_engine_t engine, const char* protocol, void** args);
int uninstallTransport(transfer_engine_t engine, const char* protocol);

/* NICs */

/* Discovers the machine's NUMA nodes, PCIe tree and GPUs now, not at the first registration. */
int discoverTopology(transfer_engine_t engine);
/* `count` gives the capacity of `stats`, and is set to the number of RDMA devices, even if larger.
 */
int getNicLoadStats(transfer_engine_t engine, nic_load_stat_t* stats, size_t* count);
/* Writes each RDMA device's state, and which are nearest to each NUMA node and GPU, as lines or as
 * JSON. A buffer that is too short is an error. */
int showLinks(transfer_engine_t engine, char* buffer, size_t buffer_length, int json);

/* Peers */

/* Both contact the peer, clear a fence, and accept addresses from before its restart. A name
 * keeps its id across the peer's restarts, until it is closed as often as it was opened. The id is
 * negative on failure. */
segment_id_t openSegment(transfer_engine_t engine, const char* name);
segment_id_t openSegmentNoCache(transfer_engine_t engine, const char* name);
int closeSegment(transfer_engine_t engine, segment_id_t segment);
/* Refreshes every open segment. Transfers do not need this, and it does not clear a fence. */
int syncSegmentCache(transfer_engine_t engine);
/* Connects to the peer ahead of the first transfer, over any transport, by reading one byte of its
 * first buffer. Unlike openSegment, it clears no fence and acknowledges no restart. */
int warmupEfaSegment(transfer_engine_t engine, const char* name);
/* Closes the id of a peer's name, however often it was opened. A name with no id is no error. */
int removeLocalSegment(transfer_engine_t engine, const char* name);
/* On success, nothing that the peer has sent so far lands here. Its transfers fail until it calls
 * openSegment again. It is an error if no such peer has called this engine. */
int fencePeer(transfer_engine_t engine, const char* name);

/* Memory */

/* With a `location` of "*" or NULL, the engine detects the location. */
int registerLocalMemory(transfer_engine_t engine, void* addr, size_t length, const char* location,
                        int remote_accessible);
/* Afterwards nothing reads or writes the buffer. */
int unregisterLocalMemory(transfer_engine_t engine, void* addr);
/* Registers all of the buffers or none of them. Each is accessible to peers. */
int registerLocalMemoryBatch(transfer_engine_t engine, buffer_entry_t* buffers, size_t count,
                             const char* location);
/* If one address fails, the others are still unregistered. */
int unregisterLocalMemoryBatch(transfer_engine_t engine, void** addrs, size_t count);

/* Transfers */

/* Returns INVALID_BATCH on failure. */
batch_id_t allocateBatchID(transfer_engine_t engine, size_t capacity);
/* Cancels the unfinished tasks, and returns once they no longer touch their local buffers. */
int freeBatchID(transfer_engine_t engine, batch_id_t batch);
/* Adds a task for each request. Task numbers continue from those already in the batch. */
int submitTransfer(transfer_engine_t engine, batch_id_t batch, transfer_request_t* requests,
                   size_t count);
/* Also notifies each target after its data. A task is PENDING until the target has queued it. */
int submitTransferWithNotify(transfer_engine_t engine, batch_id_t batch,
                             transfer_request_t* requests, size_t count, notify_msg_t notification);
/* Never sleeps. Tasks make progress whether or not they are polled, but a thread that polls one
 * batch in a tight loop does the engine's work, for about 20 microseconds in each call. */
int getTransferStatus(transfer_engine_t engine, batch_id_t batch, size_t task,
                      transfer_status_t* status);

/* Notifications */

/* Blocks until the peer has queued the notification. After an error it may still arrive, once. */
int genNotifyInEngine(transfer_engine_t engine, uint64_t segment, notify_msg_t notification);
/* Takes the received notifications. With none, or on failure, returns NULL and a count of 0. */
notify_msg_t* getNotifsFromEngine(transfer_engine_t engine, int* count);
int freeNotifsMsgBuf(notify_msg_t* notifications, int count);

#ifdef __cplusplus
}
#endif

#endif /* MOONQUAKE_TRANSFER_ENGINE_C_H_ */
