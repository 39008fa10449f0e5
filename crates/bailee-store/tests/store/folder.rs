use std::fs;
use std::path::Path;

use bailee_proto::{Charter, NodeId};
use bailee_store::{FORMAT_VERSION, Folder};
use tempfile::TempDir;

const IDENTITY: &str = "identity.json";
const OWNER: NodeId = NodeId { id: 1 };

/// Makes `path` the folder of a cluster's only node.
fn found(path: &Path) -> Charter {
    let mut folder = Folder::claim(path, OWNER).unwrap();
    folder.open_store().unwrap();
    let founders = vec![folder.replica()];
    let charter = Charter { cluster_id: "cluster".into(), founders, share_coordinators: 12, replicas: 1 };
    folder.join(charter.clone()).unwrap();
    charter
}

fn founded() -> TempDir {
    let root = TempDir::new().unwrap();
    found(root.path());
    root
}

#[track_caller]
fn assert_refused(path: &Path, node: NodeId, cause: &str) {
    let state = || (fs::read(path.join(IDENTITY)).ok(), fs::read_dir(path).unwrap().count());
    let before = state();
    let error = Folder::claim(path, node).and_then(|folder| folder.open_store()).err();
    let message = error.expect("the folder was opened").to_string();
    assert!(message.contains(cause) && message.contains(path.to_str().unwrap()), "{message}");
    assert_eq!(state(), before, "the folder was changed");
}

#[test]
fn a_folder_remembers_its_replica_and_its_cluster() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("not/yet/there");
    let charter = found(&path);
    let folder = Folder::claim(&path, OWNER).unwrap();
    assert_eq!(charter.founders, [folder.replica()]);
    assert_eq!(folder.charter(), Some(charter));
}

#[test]
fn a_folder_in_use_or_of_another_node_is_refused() {
    let root = founded();
    assert_refused(root.path(), NodeId { id: 2 }, "belongs to node 1, not node 2");
    let _holder = Folder::claim(root.path(), OWNER).unwrap();
    assert_refused(root.path(), OWNER, "in use");
}

#[test]
fn a_newer_damaged_or_missing_identity_is_refused() {
    let root = founded();
    let (identity, newer) = (root.path().join(IDENTITY), FORMAT_VERSION + 1);
    fs::write(&identity, format!(r#"{{"format_version": {newer}}}"#)).unwrap();
    assert_refused(root.path(), OWNER, &format!("format version {newer}"));
    fs::write(&identity, "{").unwrap();
    assert_refused(root.path(), OWNER, "is damaged (identity.json");
    fs::remove_file(&identity).unwrap();
    assert_refused(root.path(), OWNER, "no identity.json");
}

#[test]
fn a_folder_of_version_1_opens_and_becomes_the_current_version() {
    let root = TempDir::new().unwrap();
    let replica = bailee_proto::ReplicaId::new(OWNER, 7);
    let fields = format!(r#"{{"format_version":1,"replica_id":{},"cluster":null"#, replica.id);
    let checksum = crc_fast::crc32_iscsi(format!("{fields}}}").as_bytes());
    fs::write(root.path().join(IDENTITY), format!(r#"{fields},"checksum":{checksum}}}"#)).unwrap();
    for _ in 0..2 {
        assert_eq!(Folder::claim(root.path(), OWNER).unwrap().replica(), replica);
        let identity = fs::read_to_string(root.path().join(IDENTITY)).unwrap();
        assert!(identity.contains(&format!(r#""format_version": {FORMAT_VERSION}"#)), "{identity}");
    }
}

#[test]
fn a_member_that_lost_its_database_does_not_start_afresh() {
    let root = founded();
    let database = root.path().join("db");
    fs::remove_dir_all(&database).unwrap();
    assert_refused(root.path(), OWNER, "lost its db/");
    fs::create_dir(&database).unwrap();
    let refusal = Folder::claim(root.path(), OWNER).unwrap().open_store().err().unwrap().to_string();
    assert!(refusal.contains("is damaged"), "{refusal}");
    // The verdict stands without another look at the database.
    assert!(Folder::claim(root.path(), OWNER).err().unwrap().to_string().contains("is damaged"));
}
