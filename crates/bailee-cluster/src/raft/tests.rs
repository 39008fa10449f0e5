use std::sync::Arc;

use bailee_core::ShareMachine;
use bailee_proto::CoordinatorId;
use bailee_store::Store;
use openraft::StorageError;
use openraft::testing::log::{StoreBuilder, Suite};
use tempfile::TempDir;

use super::transfer::Transfers;
use super::{LogStore, Shared, StateMachine, Types};

struct FreshStore;

impl StoreBuilder<Types, LogStore, StateMachine, TempDir> for FreshStore {
    async fn build(&self) -> Result<(TempDir, LogStore, StateMachine), StorageError<Types>> {
        let (folder, id) = (TempDir::new().unwrap(), CoordinatorId { id: 1 });
        let store = Store::open(folder.path(), false).unwrap();
        let log =
            LogStore { log: store.log(id).unwrap(), transfers: Arc::new(Transfers::new(store.staging(id))) };
        let state = Shared::<ShareMachine>::open(&store, id).unwrap().erased();
        Ok((folder, log, StateMachine { id, store, state }))
    }
}

#[tokio::test]
async fn openrafts_storage_suite_passes() {
    Suite::test_all(FreshStore).await.unwrap();
}
